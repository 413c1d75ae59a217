// The Python literals that option values and .npy headers are written in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace poprt::cli::formats {

struct Literal {  // NOLINT(misc-no-recursion): a copy goes only as deep as its parser allowed.
  /// A word is a quoted string, a number or a bare name. Tuples are lists.
  enum class Kind { kWord, kList, kDictionary };

  Kind kind = Kind::kWord;
  std::string text;
  std::vector<std::string> keys;
  std::vector<Literal> items;

  /// Throws if a dictionary lacks the key.
  const Literal& at(std::string_view key) const;
};

Literal parseLiteral(std::string_view text);

}  // namespace poprt::cli::formats
