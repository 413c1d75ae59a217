#include "runtime/program/generation.hpp"

#include <bit>

#include "runtime/base/integers.hpp"
#include "runtime/program/primitives.hpp"

namespace poprt::program {
namespace {

/// Checks the number of operands, and that the first ones are float32 with four axes.
void expectHeads(OperandTypes operands, std::size_t count, std::size_t withHeads) {
  if (operands.size() != count) fail("expected {} operands, but got {}", count, operands.size());
  for (const TensorType& operand : operands.first(withHeads)) {
    if (operand.element != DataType::F32 || operand.rank() != 4)
      fail("{} does not hold heads of float32", toString(operand));
  }
}

}  // namespace

TensorType BlockMatMul::infer(OperandTypes operands) const {
  constexpr int64_t kLargestBlock = 1 << 16;
  if (operands.size() != 3 && operands.size() != 4) fail("expected 3 or 4 operands, but got {}", operands.size());
  if (bits != 4 && bits != 8) fail("weights of {} bits are not supported, only of 4 and 8", bits);
  if (blockSize < 16 || blockSize > kLargestBlock || !std::has_single_bit(static_cast<uint64_t>(blockSize)))
    fail("a block must be a power of two from 16 to {}, not {}", kLargestBlock, blockSize);
  const TensorType& left = operands[0];
  if (left.element != DataType::F32 || left.rank() == 0 || left.dim(-1) == 0)
    fail("cannot multiply {}", toString(left));
  Sizes shape = left.shape;
  shape.set(-1, columns);
  checkSizes(shape);
  const Sizes table = {ceilDiv(columns, kPanelWidth), ceilDiv(left.dim(-1), blockSize), kPanelWidth};
  expectOperand("codes", operands[1], {DataType::U8, {table[0], table[1] * blockSize * bits / 32, kPanelWidth, 4}});
  expectOperand("scales", operands[2], {operands[2].element == DataType::U16 ? DataType::U16 : DataType::F32, table});
  if (operands.size() == 4) expectOperand("zeros", operands[3], {DataType::F32, table});
  return {DataType::F32, shape};
}

TensorType Rotate::infer(OperandTypes operands) const {
  expectHeads(operands, 4, 1);
  expectOperand("positions", operands[1], {DataType::S64, operands[0].shape.part(0, 2)});
  const TensorType& cosines = operands[2];
  if (cosines.element != DataType::F32 || cosines.rank() != 2 || isProvenLess(operands[0].size(3), cosines.size(1) * 2))
    fail("cosines of {} do not suit heads of {}", toString(cosines), toString(operands[0].size(3)));
  expectOperand("sines", operands[3], cosines);
  return operands[0];
}

TensorType ExtendCache::infer(OperandTypes operands) const {
  expectHeads(operands, 3, 2);
  const TensorType& tokens = operands[1];
  expectOperand("past", operands[0],
                {DataType::F32, {tokens.size(0), tokens.size(2), operands[0].size(2), tokens.size(3)}});
  expectOperand("starts", operands[2], {DataType::S64, {tokens.size(0)}});
  return {DataType::F32, {tokens.size(0), tokens.size(2), length, tokens.size(3)}};
}

TensorType CachedAttention::infer(OperandTypes operands) const {
  expectHeads(operands, 4, 3);
  const TensorType& query = operands[0];
  const TensorType& keys = operands[1];
  expectOperand("keys", keys, {DataType::F32, {query.size(0), keys.size(1), keys.size(2), query.size(3)}});
  expectOperand("values", operands[2], keys);
  expectOperand("starts", operands[3], {DataType::S64, {query.size(0)}});
  if (keys.dim(1) == 0 || query.dim(2) % keys.dim(1) != 0)
    fail("{} query heads cannot share {} heads of keys", query.dim(2), keys.dim(1));
  return query;
}

}  // namespace poprt::program
