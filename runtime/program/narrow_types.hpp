// The bits of bfloat16, and of the types of 8 bits or fewer that C++ lacks.
#pragma once

#include <cstddef>

#include "runtime/program/tensor_type.hpp"

namespace poprt::program {

/// For an integer type, the number is whole and wraps around. A float goes to the nearest, and halves to the even one.
/// Past the largest it becomes infinity or, without one, NaN or, without that, the largest. float8_e8m0 rounds down.
uint16_t encodeNarrow(DataType type, float number);
float decodeNarrow(DataType type, uint16_t bits);

/// The ends of a narrow type's finite range.
float largestOf(DataType type);
float lowestOf(DataType type);

/// Copy a tensor between ONNX's layout, in which elements under 8 bits share bytes from the low end, and a program's.
/// Any byte but 0 is a true bool.
void unpackElements(const TensorType& type, const void* from, std::byte* to);
void packElements(const TensorType& type, const std::byte* from, void* to);

}  // namespace poprt::program
