#include "runtime/program/classical.hpp"

namespace poprt::program {
namespace {

void expectTable(std::string_view role, const TensorType& type, DataType element, const Size& width) {
  if (type.element != element || type.rank() != 2 || isProvenDifferent(type.size(1), width))
    fail("the {} must be {} in rows of {}, not {}", role, popef::toString(element), toString(width), toString(type));
}

}  // namespace

TensorType FindRows::infer(OperandTypes operands) const {
  if (operands.size() != 2 || operands[0].element != DataType::S64 || operands[0].rank() == 0)
    fail("expected rows of int64, and keys");
  expectTable("keys", operands[1], DataType::S64, operands[0].size(-1));
  return {DataType::S64, operands[0].shape.part(0, operands[0].rank() - 1)};
}

TensorType Forest::infer(OperandTypes operands) const {
  if (operands.size() != 4) fail("expected 4 operands, but got {}", operands.size());
  const TensorType& features = operands[0];
  if ((features.element != DataType::F32 && features.element != DataType::F64) || features.rank() != 2 ||
      isProvenEqual(features.size(1), 0))
    fail("{} does not hold rows of features", toString(features));
  const DataType word = features.element == DataType::F32 ? DataType::U32 : DataType::U64;
  expectTable("nodes", operands[1], word, 4);
  expectTable("votes", operands[3], word, 2);
  if (operands[2].element != word) fail("the roots cannot be {}", toString(operands[2]));
  if (depth < 0 || depth >= operands[1].dim(0)) fail("{} nodes cannot be {} deep", operands[1].dim(0), depth);
  return {DataType::F64, {features.size(0), targets}};
}

TensorType CoupleProbabilities::infer(OperandTypes operands) const {
  if (operands.size() != 1) fail("expected 1 operand, but got {}", operands.size());
  if (classes < 2 || classes > kMaxClasses) fail("it takes 2 to {} classes, not {}", kMaxClasses, classes);
  expectTable("probabilities", operands[0], DataType::F32, classes * (classes - 1) / 2);
  return {DataType::F32, {operands[0].size(0), classes}};
}

}  // namespace poprt::program
