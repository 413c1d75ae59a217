// Binary search in sorted tables. On a table that is not sorted it misses keys, but still stays inside it.
#include <algorithm>
#include <compare>

#include "runtime/cpu/kernels/strings.hpp"

namespace poprt::kernels {
namespace {

/// `compare(position)` orders that key against the one that is sought.
int64_t findKey(int64_t keys, const auto& compare) {
  for (int64_t low = 0, high = keys; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    const std::strong_ordering order = compare(middle);
    if (order == 0) return middle;
    if (order < 0) low = middle + 1;
    if (order > 0) high = middle;
  }
  return -1;
}

}  // namespace

Kernel prepare(const program::FindStrings& /*find*/, OperandTypes operands, const TensorType& /*result*/) {
  return forEachString(operands, [keyBytes = operands[2].count(), count = operands[3].count()](
                                     const Buffers& buffers, const StringOperand& strings, int64_t index) {
    const StringOperand keys(buffers, keyBytes, 3, 2);
    const std::string_view sought = strings[index];
    buffers.result<int64_t>()[index] = findKey(count, [&](int64_t key) { return keys[key] <=> sought; });
  });
}

Kernel prepare(const program::FindRows& /*find*/, OperandTypes operands, const TensorType& result) {
  return {[rows = result.count(), keys = operands[1].dim(0), width = operands[1].dim(1)](const Buffers& buffers) {
    base::parallelForRanges(rows, base::grainFor(16), [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t* const sought = buffers.operand<int64_t>(0) + index * width;
        buffers.result<int64_t>()[index] = findKey(keys, [&](int64_t position) {
          const int64_t* const key = buffers.operand<int64_t>(1) + position * width;
          return std::lexicographical_compare_three_way(key, key + width, sought, sought + width);
        });
      }
    });
  }};
}

}  // namespace poprt::kernels
