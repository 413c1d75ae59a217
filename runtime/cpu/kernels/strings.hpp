// What the kernels on strings share.
#pragma once

#include <algorithm>
#include <string_view>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {

using program::StringSpan;

/// The strings of one operand, in the text of another.
class StringOperand {
 public:
  StringOperand(const Buffers& buffers, int64_t textBytes, std::size_t strings = 1, std::size_t text = 0)
      : text_(buffers.operand<char>(text), textBytes), spans_(buffers.operand<StringSpan>(strings)) {}

  std::string_view operator[](int64_t index) const { return spans_[index].in(text_); }

  /// For a part of the text.
  StringSpan spanOf(std::string_view part) const {
    return {.length = static_cast<uint32_t>(part.size()), .offset = static_cast<uint32_t>(part.data() - text_.data())};
  }

 private:
  std::string_view text_;
  const StringSpan* spans_;
};

/// A kernel that calls `action(buffers, strings, index)` for each string of operand 1, on all threads.
template <typename Action>
Kernel forEachString(OperandTypes operands, Action action) {
  const int64_t count = operands[1].count();
  const int64_t textBytes = operands[0].count();
  const int64_t grain = base::grainFor(64 + 8 * textBytes / std::max<int64_t>(count, 1));
  return {[=](const Buffers& buffers) {
    const StringOperand strings(buffers, textBytes);
    base::parallelForRanges(count, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) action(buffers, strings, index);
    });
  }};
}

inline bool isAscii(std::string_view string) {
  return std::ranges::all_of(string, [](unsigned char byte) { return byte < 0x80; });
}

/// Calls `visit(codePoint)` for each character. Throws unless the string is UTF-8.
void forEachCharacter(std::string_view string, const std::function<void(int32_t)>& visit);

}  // namespace poprt::kernels
