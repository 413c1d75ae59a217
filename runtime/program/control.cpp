#include "runtime/program/control.hpp"

#include "runtime/program/primitives.hpp"

namespace poprt::program {
namespace {

bool isCondition(const TensorType& type) { return type.element == DataType::BOOL && type.hasOneElement(); }

bool areAlike(const TensorType& a, const TensorType& b) { return a.element == b.element && a.rank() == b.rank(); }

}  // namespace

TensorType ReadSizes::infer(OperandTypes operands) const {
  if (operands.size() != 1 || operands[0] != TensorType{DataType::S64, {std::ssize(sizes)}})
    fail("it must read {} int64 numbers", sizes.size());
  return operands[0];
}

TensorType Carry::infer(OperandTypes operands) const {
  if (operands.size() != 1 || !mayBeEqual(operands[0].shape, sizes)) fail("it must carry one {}", toString(sizes));
  return {operands[0].element, sizes};
}

TensorType Enter::infer(OperandTypes operands) const {
  if (operands.size() != 1 || !isCondition(operands[0]) || sizes.size() != 1) fail("a condition is one bool");
  return operands[0];
}

TensorType Leave::infer(OperandTypes operands) const {
  if (operands.size() % 2 != 1 || !sizes.empty()) fail("it takes its start, and then pairs");
  for (std::size_t index = 1; index < operands.size(); index += 2) {
    if (!areAlike(operands[index], operands[index + 1]))
      fail("{} cannot become {}", toString(operands[index]), toString(operands[index + 1]));
  }
  return operands[0];
}

TensorType Merge::infer(OperandTypes operands) const {
  if (operands.size() != 3 || !isCondition(operands[0]) || !areAlike(operands[1], operands[2]) ||
      operands[1].rank() != std::ssize(sizes))
    fail("it takes a condition, and two tensors of one element type and rank");
  return {operands[1].element, sizes};
}

TensorType Append::infer(OperandTypes operands) const {
  if (operands.size() != 2 || !sizes.empty()) fail("it takes two operands");
  return Concat().infer(operands);
}

TensorType NewKey::infer(OperandTypes operands) const {
  if (operands.size() != 1 || operands[0].element != DataType::S64 || operands[0].count() > 1 || !sizes.empty())
    fail("it takes one seed or none");
  return {DataType::S64};
}

}  // namespace poprt::program
