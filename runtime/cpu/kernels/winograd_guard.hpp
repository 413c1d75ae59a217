#pragma once

#include <functional>

#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::kernels {

/// Computes all channels of some consecutive pixels of a convolution's result as plain sums, on the calling thread.
/// There are at most kMaxBlockRows, counted through the whole batch.
using DirectPixels = std::function<void(const Buffers& buffers, program::Range pixels, float* scratch)>;

/// A kernel to run after Winograd's. It computes again, directly, each tile whose inputs are too uneven for the
/// transforms.
Kernel prepareWinogradGuard(const program::Convolution& convolution, const program::TensorType& input,
                            const program::TensorType& result, DirectPixels direct);

}  // namespace poprt::kernels
