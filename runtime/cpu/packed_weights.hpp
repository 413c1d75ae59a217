#pragma once

#include "popef/Reader.hpp"
#include "popef/io/bytes.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::cpu {

/// The bytes of a constant of type `plain`, from a blob that holds it either so or in the panels that the CPU's kernels
/// read. It is the inverse of compiler::cpu::packWeights. The result may point into the blob.
popef::io::Bytes unpackWeights(const popef::TensorReader& blob, const program::TensorType& plain);

}  // namespace poprt::cpu
