// One overload for each primitive. The types have passed its shape rule, and the result is not empty.
#pragma once

#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::kernels {

using program::DataType;
using program::Dimensions;
using program::Opcode;
using program::OperandTypes;
using program::Shape;
using program::TensorType;
using program::View;

constexpr int64_t kFloatBytes = sizeof(float);

Kernel prepare(const program::Elementwise& elementwise, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Reshape& reshape, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Reinterpret& reinterpret, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Choose& choose, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Scatter& scatter, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::TopPositions& top, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::TruePositions& positions, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::SortedPositions& sorted, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::KeptBoxes& kept, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Determinant& determinant, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Noise& noise, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::RoiPool& pool, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Control& control, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Custom& custom, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Copy& copy, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::SizeValues& sizes, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Concat& concat, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Pad& pad, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Gather& gather, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Reduce& reduce, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::CumulativeSum& sum, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Softmax& softmax, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::LayerNorm& norm, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::MatMul& matMul, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Convolution& convolution, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Pool& pool, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::PoolPositions& pool, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::RoiAlign& align, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Fourier& fourier, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Recurrence& recurrence, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Attention& attention, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::PackedAttention& packed, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::FindRows& find, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Forest& forest, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::CoupleProbabilities& coupling, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::FindStrings& find, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::EqualStrings& equal, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::MatchStrings& match, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::SplitStrings& split, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::SpellStrings& spell, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::ParseStrings& parse, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::BlockMatMul& product, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::QuantizedProduct& product, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::Rotate& rotate, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::ExtendCache& extend, OperandTypes operands, const TensorType& result);
Kernel prepare(const program::CachedAttention& attention, OperandTypes operands, const TensorType& result);

}  // namespace poprt::kernels
