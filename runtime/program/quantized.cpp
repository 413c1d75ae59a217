#include "runtime/program/quantized.hpp"

#include "runtime/base/integers.hpp"
#include "runtime/program/primitives.hpp"

namespace poprt::program {

TensorType QuantizedProduct::infer(OperandTypes operands) const {
  const std::size_t count = kOwners + (owners ? 1 : 0) + (residual ? 1 : 0);
  if (operands.size() != count) fail("expected {} operands, but got {}", count, operands.size());
  const TensorType& input = operands[kInput];
  if (!isByte(input.element) || input.rank() == 0 || input.dim(-1) == 0) fail("cannot multiply {}", toString(input));
  const bool givesSums = element == DataType::S32;
  if ((!givesSums && element != DataType::F32 && !isByte(element)) || (residual && (givesSums || !hasSecond)) ||
      (activation && (element != DataType::F32 || !Epilogue::isActivation(*activation))))
    fail("its last steps do not suit a result of {}", popef::toString(element));

  const int64_t columns = operands[kBias].count();
  Sizes shape = window.rank() == 0 ? input.shape : window.slideOver(input, columns);
  shape.set(-1, columns);
  if (depthwise && (!filters(window) || packed || columns != input.dim(-1))) fail("it cannot be depthwise");
  const int64_t depth = depthOf(input);
  const Sizes weights =
      packed ? Sizes{ceilDiv(columns, kPanelWidth), ceilDiv(depth, kQuad), kPanelWidth, kQuad} : Sizes{depth, columns};
  expectOperand("weights", operands[kWeights], {DataType::S8, weights});
  expectOperand("filler", operands[kFiller], {DataType::U8});
  expectOperand("bias", operands[kBias], {DataType::F32, {columns}});

  const auto expectColumns = [&](std::string_view role, const TensorType& given, DataType wanted) {
    expectOperand(role, given, {wanted, owners && given.rank() == 2 ? Sizes{given.size(0), columns} : Sizes{columns}});
  };
  expectColumns("offsets", operands[kOffsets], DataType::S32);
  expectColumns("scales", operands[kScales], DataType::F32);
  if (owners)
    expectOperand("owners", operands[kOwners], {DataType::S32, {shape.part(0, std::ssize(shape) - 1).product()}});
  if (residual) {
    const DataType given = operands.back().element;
    expectOperand("residual", operands.back(), {isByte(given) ? given : DataType::F32, shape});
  }
  return {element, shape};
}

}  // namespace poprt::program
