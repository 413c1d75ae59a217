// The primitives on strings.
//
// Within a program, an element of type string is a *span*: where the string lies in a *text*, which is a uint8 vector.
// So moving strings moves eight bytes for each, and splitting one copies nothing. Each primitive here takes the text as
// its first operand, and fails if a span reaches outside it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/program/control.hpp"

namespace poprt::program {

/// As an int64, it is offset * 2^32 + length.
struct StringSpan {
  static constexpr int64_t kMaxTextBytes = INT32_MAX;
  static constexpr int64_t kOffsetUnit = int64_t{1} << 32;

  uint32_t length = 0;
  uint32_t offset = 0;

  std::string_view in(std::string_view text) const {
    if (uint64_t{offset} + length > text.size()) fail("a string lies outside its text");
    return text.substr(offset, length);
  }

  /// Throws if the text would pass the limit.
  static StringSpan append(std::string& text, std::string_view string);
};

struct OnStrings {};

/// (text, strings, the keys' text, keys [K] in bytewise order) -> int64: each string's position among them, or -1.
struct FindStrings : OnStrings {
  static constexpr std::string_view kName = "find_strings";

  void describe(auto& /*attribute*/) {}
  TensorType infer(OperandTypes operands) const;
};

/// (text, strings, strings of the same shape) -> bool
struct EqualStrings : OnStrings {
  static constexpr std::string_view kName = "equal_strings";

  void describe(auto& /*attribute*/) {}
  TensorType infer(OperandTypes operands) const;
};

/// (text, strings) -> bool: whether the whole string matches the pattern, which has RE2's syntax.
struct MatchStrings : OnStrings {
  static constexpr std::string_view kName = "match_strings";
  std::string pattern;

  void describe(auto& attribute) { attribute("pattern", pattern); }
  TensorType infer(OperandTypes operands) const;
};

/// (text, strings [...], filler []) -> [..., width]: the pieces of each string, and then the filler.
/// With no filler, the result is int64 [...]: how many pieces each has.
struct SplitStrings : OnStrings {
  static constexpr std::string_view kName = "split_strings";
  static constexpr std::string_view kAtDelimiter = "delimiter";    // The one pattern is plain text.
  static constexpr std::string_view kAtWhitespace = "whitespace";  // There is no pattern, and no piece is empty.
  static constexpr std::string_view kAtSeparators = "separators";  // Each pattern in turn splits the pieces further.
  static constexpr std::string_view kIntoMatches = "matches";      // The pieces are the one pattern's longest matches.

  std::string method;
  std::vector<std::string> patterns;
  int64_t mostSplits = -1;  // For the first two methods. If it is negative, there is no limit.
  int64_t shortest = 1;     // For the other two: pieces of fewer characters are dropped.
  Size width;

  void describe(auto& attribute) {
    attribute("method", method);
    attribute("patterns", patterns);
    attribute("most_splits", mostSplits);
    attribute("shortest", shortest);
    attribute("width", width);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (text, sources of one shape...) -> uint8 [bytes]: new strings, end to end. Each is its sources' elements in turn,
/// which are strings or numbers. With `measures`, the result is instead the int64 length of each.
struct SpellStrings : OnStrings {
  static constexpr std::string_view kName = "spell_strings";
  bool lowersCase = false;  // By Unicode's simple mappings, in any locale.
  bool raisesCase = false;
  bool measures = false;
  Size bytes;

  void describe(auto& attribute) {
    attribute("lowers_case", lowersCase);
    attribute("raises_case", raisesCase);
    attribute("measures", measures);
    attribute("bytes", bytes);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (text, strings) -> float64, int64 or uint64. A string that is not a number fails.
struct ParseStrings : OnStrings {
  static constexpr std::string_view kName = "parse_strings";
  DataType element = DataType::F64;

  void describe(auto& attribute) { attribute("element", element); }
  TensorType infer(OperandTypes operands) const;
};

}  // namespace poprt::program
