#include "runtime/cpu/sized_program.hpp"

#include "runtime/base/text.hpp"
#include "runtime/program/attributes.hpp"

namespace poprt::cpu {
namespace {

program::TensorType sizeTensor(const program::Tensor& tensor, const RunSizes& sizes) {
  program::Shape shape = lookUp(tensor.type.shape, sizes.registers);
  if (tensor.extent != program::Extent::kFixed) {
    const int64_t used = tensor.extent == program::Extent::kTokens ? sizes.tokens : sizes.requests;
    if (used < 0 || used > shape[0] / tensor.rowsEach)
      fail("the pack has no room for {} tokens in {} requests", sizes.tokens, sizes.requests);
    if (used > 0) shape[0] = used * tensor.rowsEach;
  }
  return {tensor.type.element, std::move(shape)};
}

}  // namespace

SizedProgram::SizedProgram(const Analysis& analysis, const RunSizes& sizes) : analysis_(analysis) {
  program().sizes.checkRequirements(sizes.registers);
  types_.reserve(analysis.tensors.examples.size());
  for (const program::TensorIndex tensor : analysis.tensors.examples)
    types_.push_back(sizeTensor(program().tensors[tensor], sizes));

  // Each type is checked before it is used, and each step before any later one.
  for (const program::TensorIndex input : program().inputs) checkType(typeOf(input));
  works_.reserve(analysis.steps.examples.size());
  for (const uint32_t index : analysis.steps.examples) {
    const program::Step& step = program().steps[index];
    Work& work = works_.emplace_back();
    withContext([&] { return "node " + inQuotes(step.name); }, [&] { work.stages.push_back(sizeStep(step, sizes)); });
  }
  for (const program::TensorIndex output : program().outputs) checkReshape(output);
}

void SizedProgram::checkReshape(program::TensorIndex tensor) const {
  if (const auto source = program().tensors[tensor].reshapes)
    infer(program::Reshape{typeOf(tensor).shape}, {&typeOf(*source), 1});
}

kernels::Stage SizedProgram::sizeStep(const program::Step& step, const RunSizes& sizes) const {
  kernels::Stage stage{step.primitive};
  stage.operands.reserve(step.operands.size());
  for (const program::TensorIndex operand : step.operands) {
    checkReshape(operand);
    stage.operands.push_back(typeOf(operand));
  }
  replaceOpenSizes(stage.primitive, [&](const program::Size& size) { return lookUp(size, sizes.registers); });
  // A primitive on the first rows of its operands is the same primitive. Only a view spells out how many there are.
  const bool isInPack = program().tensors[step.result].extent != program::Extent::kFixed;
  if (auto* copy = std::get_if<program::Copy>(&stage.primitive); copy != nullptr && isInPack)
    copy->view.shape = typeOf(step.result).shape;
  if (infer(stage.primitive, stage.operands) != typeOf(step.result))
    fail("{}", isInPack ? "it cannot run on a part of a pack" : "its result has the wrong type");
  return stage;
}

}  // namespace poprt::cpu
