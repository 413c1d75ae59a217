// Matching and splitting strings. RE2 takes linear time for each match, whatever the pattern.
#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include <re2/re2.h>

#include "runtime/base/per_process.hpp"
#include "runtime/base/text.hpp"
#include "runtime/cpu/kernels/strings.hpp"

namespace poprt::kernels {
namespace {

using program::SplitStrings;
using Pattern = std::shared_ptr<const RE2>;
using TakePiece = std::function<void(std::string_view)>;

/// Each shape has kernels of its own, and they share a pattern with the automaton that it has built up.
struct CompiledPatterns {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<const RE2>> byText;
};

Pattern compilePattern(const std::string& text) {
  auto& compiled = base::perProcess<CompiledPatterns>();
  const std::scoped_lock lock(compiled.mutex);
  if (Pattern known = compiled.byText[text].lock()) return known;
  std::erase_if(compiled.byText, [](const auto& entry) { return entry.second.expired(); });
  RE2::Options options;
  options.set_longest_match(true);
  options.set_log_errors(false);
  Pattern pattern = std::make_shared<RE2>(text, options);
  if (!pattern->ok()) fail("'{}' is not a pattern of RE2's: {}", printable(text), printable(pattern->error()));
  compiled.byText[text] = pattern;
  return pattern;
}

bool startsCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

/// The bytes of the first character. It is 1 for an empty string, so that a search always moves on.
std::size_t firstCharacterBytes(std::string_view string) {
  return string.empty() ? 1 : std::find_if(string.begin() + 1, string.end(), startsCharacter) - string.begin();
}

class Splitter {
 public:
  explicit Splitter(const SplitStrings& split) : split_(split) {
    if (split.method != SplitStrings::kAtDelimiter)
      std::ranges::transform(split.patterns, std::back_inserter(patterns_), compilePattern);
  }

  void split(std::string_view string, const TakePiece& take) const {
    if (split_.method == SplitStrings::kAtDelimiter) return splitAtDelimiter(string, take);
    if (split_.method == SplitStrings::kAtWhitespace) return splitAtWhitespace(string, take);
    if (!isAscii(string)) forEachCharacter(string, [](int32_t) {});
    split_.method == SplitStrings::kIntoMatches ? findMatches(string, take) : splitAtSeparators(string, take);
  }

 private:
  bool isLongEnough(std::string_view piece) const {
    return std::ranges::count_if(piece, startsCharacter) >= split_.shortest;
  }

  void splitAtDelimiter(std::string_view rest, const TakePiece& take) const {
    if (rest.empty()) return;
    const std::string& delimiter = split_.patterns[0];
    for (int64_t splits = 0; splits != split_.mostSplits; ++splits) {
      const std::size_t end = rest.find(delimiter);
      if (end == std::string_view::npos) break;
      take(rest.substr(0, end));
      rest.remove_prefix(end + delimiter.size());
    }
    take(rest);
  }

  void splitAtWhitespace(std::string_view rest, const TakePiece& take) const {
    constexpr std::string_view kWhitespace = " \t\n\v\f\r";
    rest = rest.substr(0, rest.find_last_not_of(kWhitespace) + 1);
    for (int64_t splits = 0; !rest.empty(); ++splits) {
      rest.remove_prefix(rest.find_first_not_of(kWhitespace));
      const std::string_view piece =
          splits == split_.mostSplits ? rest : rest.substr(0, rest.find_first_of(kWhitespace));
      take(piece);
      rest.remove_prefix(piece.size());
    }
  }

  void findMatches(std::string_view string, const TakePiece& take) const {
    std::string_view match;
    for (std::size_t start = 0;
         start < string.size() && patterns_[0]->Match(string, start, string.size(), RE2::UNANCHORED, &match, 1);) {
      start = match.data() - string.data();
      if (isLongEnough(match)) take(match);
      start += isLongEnough(match) ? match.size() : firstCharacterBytes(string.substr(start));
    }
  }

  void splitAtSeparators(std::string_view string, const TakePiece& take) const {
    std::vector pieces = {string};
    for (const Pattern& separator : patterns_) {
      for (const std::string_view whole : std::exchange(pieces, {})) {
        std::string_view match;
        std::size_t start = 0;
        while (start < whole.size() && separator->Match(whole, start, whole.size(), RE2::UNANCHORED, &match, 1)) {
          const std::size_t end = match.data() - whole.data();
          pieces.push_back(whole.substr(start, end - start));
          start = end + (match.empty() ? firstCharacterBytes(whole.substr(end)) : match.size());
        }
        pieces.push_back(whole.substr(std::min(start, whole.size())));
      }
      std::erase_if(pieces, [&](std::string_view piece) { return !isLongEnough(piece); });
    }
    std::ranges::for_each(pieces, take);
  }

  SplitStrings split_;
  std::vector<Pattern> patterns_;
};

}  // namespace

Kernel prepare(const program::MatchStrings& match, OperandTypes operands, const TensorType& /*result*/) {
  return forEachString(operands, [pattern = compilePattern(match.pattern)](
                                     const Buffers& buffers, const StringOperand& strings, int64_t index) {
    buffers.result<bool>()[index] = RE2::FullMatch(strings[index], *pattern);
  });
}

Kernel prepare(const SplitStrings& split, OperandTypes operands, const TensorType& result) {
  const Splitter splitter(split);
  if (result.element == DataType::S64) {
    return forEachString(operands, [splitter](const Buffers& buffers, const StringOperand& strings, int64_t index) {
      int64_t& count = buffers.result<int64_t>()[index] = 0;
      splitter.split(strings[index], [&](std::string_view) { ++count; });
    });
  }
  return forEachString(operands, [splitter, width = result.dim(-1)](const Buffers& buffers,
                                                                    const StringOperand& strings, int64_t index) {
    StringSpan* next = buffers.result<StringSpan>() + index * width;
    StringSpan* const end = next + width;
    splitter.split(strings[index], [&](std::string_view piece) {
      if (next == end) fail("a string has more than {} pieces", width);
      *next++ = strings.spanOf(piece);
    });
    std::fill(next, end, *buffers.operand<StringSpan>(2));
  });
}

}  // namespace poprt::kernels
