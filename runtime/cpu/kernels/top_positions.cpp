#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

/// Sorting by keys of one type keeps this file quick to compile.
struct Entry {
  uint64_t key;
  int64_t position;

  auto operator<=>(const Entry&) const = default;
};

/// An unsigned number that is ordered as the value is.
template <typename T>
uint64_t keyOf(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<uint64_t>(value + 0.0);  // Adding 0 makes -0 equal to it.
    return std::isnan(value) ? UINT64_MAX : (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <typename T>
void readRow(const void* data, int64_t row, std::span<Entry> entries, bool largest) {
  const T* values = static_cast<const T*>(data) + row * std::ssize(entries);
  for (int64_t position = 0; position < std::ssize(entries); ++position) {
    entries[position] = {largest ? ~keyOf(values[position]) : keyOf(values[position]), position};
  }
}

}  // namespace

Kernel prepare(const program::TopPositions& top, OperandTypes operands, const TensorType& result) {
  const int64_t length = operands[0].dim(-1);
  const auto read = program::withElementType(operands[0].element, []<typename T>() { return &readRow<T>; });
  const int64_t count = top.count.number();
  const auto run = [=, rows = result.count() / count](const Buffers& buffers) {
    base::parallelForRanges(rows, base::grainFor(8 * length), [&](int64_t begin, int64_t end, int worker) {
      const std::span entries(buffers.scratch<Entry>(worker), length);
      for (int64_t row = begin; row < end; ++row) {
        read(buffers.operands[0], row, entries, top.largest);
        if (constexpr int64_t kFew = 16; count <= kFew) {
          std::ranges::partial_sort(entries, entries.begin() + count);
        } else {
          std::ranges::nth_element(entries, entries.begin() + count);
          std::ranges::sort(entries.first(count));
        }
        std::ranges::transform(entries.first(count), buffers.result<int64_t>() + row * count, &Entry::position);
      }
    });
  };
  return {run, length * static_cast<int64_t>(sizeof(Entry))};
}

Kernel prepare(const program::SortedPositions& /*sorted*/, OperandTypes operands, const TensorType& result) {
  const auto read = program::withElementType(operands[0].element, []<typename T>() { return &readRow<T>; });
  const auto run = [read, rows = result.count(), width = operands[0].dim(1)](const Buffers& buffers) {
    const std::span entries(buffers.scratch<Entry>(0), rows * width);
    read(buffers.operands[0], 0, entries, false);
    const std::span positions(buffers.result<int64_t>(), rows);
    std::iota(positions.begin(), positions.end(), 0);
    std::ranges::sort(positions, [&](int64_t a, int64_t b) {
      const auto first = entries.subspan(a * width, width);
      const auto [own, other] = std::ranges::mismatch(first, entries.subspan(b * width), {}, &Entry::key, &Entry::key);
      return own == first.end() ? a < b : own->key < other->key;
    });
  };
  return {run, operands[0].count() * static_cast<int64_t>(sizeof(Entry))};
}

Kernel prepare(const program::TruePositions& /*positions*/, OperandTypes operands, const TensorType& result) {
  return {[length = operands[0].count(), count = result.count()](const Buffers& buffers) {
    const auto* flags = buffers.operand<uint8_t>(0);
    int64_t found = 0;
    // With no branch on the flags, which are hard to predict.
    for (int64_t position = 0; position < length && found < count; found += flags[position++])
      buffers.result<int64_t>()[found] = position;
    if (found != count) fail("only {} elements are true, not {}", found, count);
  }};
}

}  // namespace poprt::kernels
