#include "runtime/program/program.hpp"

#include "runtime/base/text.hpp"

namespace poprt::program {
namespace {

const Tensor& tensorAt(const Program& program, TensorIndex index) {
  if (index >= program.tensors.size()) fail("there is no tensor {}", index);
  return program.tensors[index];
}

bool overlap(const Tensor& a, const Tensor& b) {
  return !a.constant && !b.constant &&
         std::max(a.offset, b.offset) < std::min(a.offset + a.type.bytes(), b.offset + b.type.bytes());
}

void verifyStep(const Program& program, const Step& step) {
  const Tensor& result = tensorAt(program, step.result);
  if (result.constant) fail("it writes to a constant");
  if (infer(step.primitive, program.operandTypes(step)) != result.type) fail("its result has the wrong type");
  for (const TensorIndex operand : step.operands) {
    if (overlap(program.tensors[operand], result)) fail("its result overlaps an operand");
  }
}

}  // namespace

std::vector<TensorType> Program::operandTypes(const Step& step) const {
  std::vector<TensorType> types;
  types.reserve(step.operands.size());
  for (const TensorIndex operand : step.operands) types.push_back(tensorAt(*this, operand).type);
  return types;
}

void verify(const Program& program) {
  if (program.arenaBytes < 0) fail("the arena has a negative size");
  for (const Tensor& tensor : program.tensors) {
    checkType(tensor.type);
    if (tensor.constant) continue;
    if (tensor.offset < 0 || tensor.offset % kArenaAlignment != 0 ||
        tensor.offset > program.arenaBytes - tensor.type.bytes()) {
      fail("a tensor at offset {} does not lie in the arena", tensor.offset);
    }
  }
  for (const TensorIndex input : program.inputs) {
    if (tensorAt(program, input).constant) fail("an input is a constant");
  }
  for (const TensorIndex output : program.outputs) tensorAt(program, output);
  for (const Step& step : program.steps) {
    withContext([&] { return "step " + inQuotes(step.name); }, [&] { verifyStep(program, step); });
  }
}

}  // namespace poprt::program
