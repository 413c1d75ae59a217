// Winograd's F(4x4, 3x3): 36 multiplications for 16 results of a 3x3 convolution, and not 144.
#pragma once

#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {

/// Whether the convolution can be computed so, and is faster for it.
bool suitsWinograd(const program::Convolution& convolution, OperandTypes operands, const TensorType& result);

/// The transforms would spread an infinity over its whole tile as NaN, so where there is one, `direct` runs instead.
/// Otherwise `guard` follows them; see prepareWinogradGuard.
Kernel prepareWinograd(const program::Convolution& convolution, OperandTypes operands, const TensorType& result,
                       const Kernel& direct, const Kernel& guard);

}  // namespace poprt::kernels
