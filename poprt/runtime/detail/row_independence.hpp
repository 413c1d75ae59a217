// Proves that the rows of a batch cannot change one another's results, so that callers may share it.
#pragma once

#include <optional>
#include <string>

#include "runtime/device/linked_program.hpp"

namespace poprt::runtime::detail {

/// Nothing if each row of the model's outputs follows from that row of its inputs alone. Otherwise, the node or the
/// output at which the proof stops. The rows lie along `axis`, of which every input and output has the same size.
std::optional<std::string> findWhereRowsMayMix(const device::LinkedProgram& linked, std::size_t model, int64_t axis);

}  // namespace poprt::runtime::detail
