#include "poprt/cli/formats/python_literal.hpp"

#include <algorithm>
#include <utility>

#include "runtime/base/fail.hpp"

namespace poprt::cli::formats {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";
constexpr int kMaxDepth = 8;

// NOLINTBEGIN(misc-no-recursion): literals nest, to kMaxDepth.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Literal parseAll() {
    Literal literal = parse(0);
    skipSpaces();
    if (!rest_.empty()) failExpecting("the end");
    return literal;
  }

 private:
  Literal parse(int depth) {
    if (depth > kMaxDepth) fail("brackets are nested past the limit of {}", kMaxDepth);
    if (take('{')) return parseItems(Literal::Kind::kDictionary, '}', depth);
    if (take('[')) return parseItems(Literal::Kind::kList, ']', depth);
    if (take('(')) return parseItems(Literal::Kind::kList, ')', depth);
    return {.text = parseWord(",]})")};
  }

  Literal parseItems(Literal::Kind kind, char closing, int depth) {
    Literal literal{.kind = kind};
    for (bool separated = true; !take(closing); separated = take(',')) {
      if (!separated) failExpecting(formatted("',' or '{}'", closing));
      if (kind == Literal::Kind::kDictionary) {
        literal.keys.push_back(parseWord(":,}"));
        if (!take(':')) failExpecting("':'");
      }
      literal.items.push_back(parse(depth + 1));
    }
    return literal;
  }

  std::string parseWord(std::string_view delimiters) {
    for (const char quote : {'\'', '"'}) {
      if (take(quote)) return parseQuoted(quote);
    }
    const std::size_t length = std::min({rest_.find_first_of(delimiters), rest_.find_first_of(kSpaces), rest_.size()});
    if (length == 0) failExpecting("a value");
    return std::string(std::exchange(rest_, rest_.substr(length)).substr(0, length));
  }

  std::string parseQuoted(char quote) {
    constexpr std::string_view kEscapes = "\\'\"nrt";
    constexpr std::string_view kEscaped = "\\'\"\n\r\t";
    std::string text;
    for (; !rest_.starts_with(quote); rest_.remove_prefix(1)) {
      if (rest_.size() < 2) failExpecting("a closing quote");
      if (rest_[0] != '\\') {
        text += rest_[0];
        continue;
      }
      rest_.remove_prefix(1);
      const std::size_t escape = kEscapes.find(rest_[0]);
      if (escape == std::string_view::npos) fail("the escape \\{} is not supported", rest_[0]);
      text += kEscaped[escape];
    }
    rest_.remove_prefix(1);
    return text;
  }

  bool take(char expected) {
    skipSpaces();
    const bool found = rest_.starts_with(expected);
    if (found) rest_.remove_prefix(1);
    return found;
  }

  void skipSpaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size())); }

  [[noreturn]] void failExpecting(std::string_view what) const {
    constexpr std::size_t kShown = 20;
    if (rest_.empty()) fail("expected {} at the end", what);
    fail("expected {} at '{}'", what, rest_.substr(0, kShown));
  }

  std::string_view rest_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

const Literal& Literal::at(std::string_view key) const {
  const auto found = std::ranges::find(keys, key);
  if (found == keys.end()) fail("'{}' is missing", key);
  return items[found - keys.begin()];
}

Literal parseLiteral(std::string_view text) { return Parser(text).parseAll(); }

}  // namespace poprt::cli::formats
