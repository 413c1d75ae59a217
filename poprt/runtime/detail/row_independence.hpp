// Proves that the rows of a batch cannot change one another's results, so that callers may share it.
#pragma once

#include <optional>
#include <string>

#include "runtime/device/linked_program.hpp"

namespace poprt::runtime::detail {

struct RowMixing {
  std::string place;  // A node or an output.

  /// What can fill a batch and change nothing. Copies of a row can if rows meet only in the largest or the smallest of
  /// them all, as in dynamic quantisation. Zeros can if they meet only in the sum of an input.
  enum class HarmlessPadding { kNone, kCopies, kZeros };
  HarmlessPadding padding = HarmlessPadding::kNone;
};

/// Nothing if each row of the model's outputs follows from that row of its inputs alone. The rows lie along `axis`, of
/// which every input and output has the same size.
std::optional<RowMixing> findWhereRowsMayMix(const device::LinkedProgram& linked, std::size_t model, int64_t axis);

}  // namespace poprt::runtime::detail
