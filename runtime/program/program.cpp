#include "runtime/program/program.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"

namespace poprt::program {
namespace {

const Tensor& tensorAt(const Program& program, TensorIndex index) {
  if (index >= program.tensors.size()) fail("there is no tensor {}", index);
  return program.tensors[index];
}

void verifyStep(const Program& program, const Step& step, bool derives) {
  const Tensor& result = tensorAt(program, step.result);
  if (derives ? !result.isDerived() : result.constant.has_value()) fail("it writes to a constant");
  for (const TensorIndex operand : step.operands) tensorAt(program, operand);
  if (!program.isOpen() && infer(step.primitive, program.operandTypes(step)) != result.type)
    fail("its result has the wrong type");
  if (controlOf(step.primitive) == nullptr) return;
  if (!program.isOpen()) fail("a fixed program has no control steps");
  const TensorType type = infer(step.primitive, program.operandTypes(step));
  if (type.element != result.type.element || !mayBeEqual(type.shape, result.type.shape))
    fail("its result has the wrong type");
}

/// The interpreter's jumps rely on this.
void verifyBodies(const Program& program) {
  std::vector<TensorIndex> entered;
  std::vector<bool> isCarry(program.tensors.size());
  for (const Step& step : program.steps) {
    isCarry[step.result] = std::holds_alternative<Carry>(step.primitive);
    if (std::holds_alternative<Enter>(step.primitive)) entered.push_back(step.result);
    if (entered.size() > kMaxBodyDepth) fail("bodies are nested past the limit of {}", kMaxBodyDepth);
    if (!std::holds_alternative<Leave>(step.primitive)) continue;
    if (entered.empty() || entered.back() != step.operands[0]) fail("a body is left that was not the last entered");
    entered.pop_back();
    for (std::size_t index = 1; index < step.operands.size(); index += 2) {
      if (!isCarry[step.operands[index]]) fail("a loop changes a tensor that it does not carry");
    }
  }
  if (!entered.empty()) fail("a body is never left");
}

/// Placing the tensors relies on this. Fused models take turns in the arena, so none may read what another writes.
void verifyOrder(const Program& program) {
  std::vector<std::optional<std::size_t>> writers(program.tensors.size());
  for (std::size_t model = 0; model < program.modelCount(); ++model) {
    const auto write = [&](TensorIndex tensor) {
      if (writers[tensor] || program.tensors[tensor].reshapes) fail("tensor {} is written twice", tensor);
      writers[tensor] = model;
    };
    const auto read = [&](TensorIndex tensor) {
      if (!program.tensors[tensor].constant && writers[program.ownerOf(tensor)] != model)
        fail("tensor {} is read before it is written", tensor);
    };
    const ModelRanges ranges = program.model(model);
    std::ranges::for_each(ranges.inputs.of(program.inputs), write);
    for (const Step& step : ranges.steps.of(program.steps)) {
      for (int32_t guard = step.guard; guard != Guard::kNone; guard = program.guards[guard].parent)
        read(program.guards[guard].condition);
      std::ranges::for_each(step.operands, read);
      write(step.result);
    }
    std::ranges::for_each(ranges.outputs.of(program.outputs), read);
  }
}

void verifyDerivations(const Program& program) {
  std::vector<bool> known;
  known.reserve(program.tensors.size());
  for (const Tensor& tensor : program.tensors) known.push_back(tensor.constant && !tensor.isDerived());
  for (const Step& step : program.derivations) {
    verifyStep(program, step, true);
    if (!std::ranges::all_of(step.operands, [&](TensorIndex operand) { return known[operand]; })) {
      fail("a derived constant needs a tensor that is not known on loading");
    }
    known[step.result] = true;
  }
  for (std::size_t index = 0; index < known.size(); ++index) {
    if (program.tensors[index].isDerived() && !known[index]) fail("a derived constant is never computed");
  }
}

}  // namespace

bool Program::hasControlSteps() const {
  return isOpen() && std::ranges::any_of(steps, [](const Step& step) { return controlOf(step.primitive) != nullptr; });
}

ModelRanges Program::model(std::size_t index) const {
  if (index >= modelCount()) fail("there is no model {}; the program has {}", index, modelCount());
  const ModelStart begin = index == 0 ? ModelStart() : laterModels[index - 1];
  const ModelStart end = index < laterModels.size()
                             ? laterModels[index]
                             : ModelStart{std::ssize(steps), std::ssize(inputs), std::ssize(outputs)};
  return {{begin.step, end.step}, {begin.input, end.input}, {begin.output, end.output}, index};
}

TensorIndex Program::append(Program other) {
  const auto shift = static_cast<TensorIndex>(tensors.size());
  if (!outputs.empty()) laterModels.push_back({std::ssize(steps), std::ssize(inputs), std::ssize(outputs)});
  arenaBytes = std::max(arenaBytes, other.arenaBytes);
  if (shift == 0) sizes = std::move(other.sizes);
  for (Tensor& tensor : other.tensors) {
    if (tensor.reshapes) *tensor.reshapes += shift;
  }
  std::ranges::move(other.tensors, std::back_inserter(tensors));
  const auto shiftGuard = [first = static_cast<int32_t>(guards.size())](int32_t& guard) {
    guard += guard == Guard::kNone ? 0 : first;
  };
  for (Guard& guard : other.guards) {
    shiftGuard(guard.parent);
    guard.condition += shift;
    guards.push_back(guard);
  }
  for (const auto list : {&Program::steps, &Program::derivations}) {
    for (Step& step : other.*list) {
      for (TensorIndex& operand : step.operands) operand += shift;
      step.result += shift;
      shiftGuard(step.guard);
      (this->*list).push_back(std::move(step));
    }
  }
  for (const TensorIndex input : other.inputs) inputs.push_back(input + shift);
  for (const TensorIndex output : other.outputs) outputs.push_back(output + shift);
  return shift;
}

void verifyStructure(const Program& program) {
  std::vector<int> depths;
  for (const Guard& guard : program.guards) {
    const TensorType& condition = tensorAt(program, guard.condition).type;
    if (guard.parent < Guard::kNone || guard.parent >= std::ssize(depths) || condition.bytes() != 1)
      fail("a guard is invalid");
    depths.push_back(guard.parent == Guard::kNone ? 1 : depths[guard.parent] + 1);
    if (depths.back() > kMaxGuardDepth) fail("guards are nested past the limit of {}", kMaxGuardDepth);
  }
  for (const Step& step : program.steps) {
    if (step.guard < Guard::kNone || step.guard >= std::ssize(depths)) fail("a step's guard does not exist");
  }
  for (std::size_t index = 0; index < program.modelCount(); ++index) {
    const ModelRanges model = program.model(index);
    for (const Range range : {model.steps, model.inputs, model.outputs}) {
      if (range.end < range.begin) fail("the fused models are out of order");
    }
  }
}

std::vector<TensorType> Program::operandTypes(const Step& step) const {
  std::vector<TensorType> types;
  types.reserve(step.operands.size());
  for (const TensorIndex operand : step.operands) types.push_back(tensorAt(*this, operand).type);
  return types;
}

void verify(const Program& program) {
  if (program.isOpen() && (program.modelCount() > 1 || !program.derivations.empty() || !program.guards.empty()))
    fail("an open program must be one plain model");
  for (const Tensor& tensor : program.tensors) {
    checkType(tensor.type);
    if (tensor.extent != Extent::kFixed &&
        (tensor.extent > Extent::kRequests || tensor.type.rank() == 0 || tensor.rowsEach < 1)) {
      fail("a tensor of {} has an invalid extent", toString(tensor.type));
    }
    if (tensor.reshapes) {
      const Tensor& source = tensorAt(program, *tensor.reshapes);
      if (tensor.constant || source.constant || source.reshapes || source.type.element != tensor.type.element)
        fail("a tensor of {} cannot be a reshape of tensor {}", toString(tensor.type), *tensor.reshapes);
    }
    if (program.isOpen() ? tensor.extent != Extent::kFixed || (tensor.constant && !tensor.type.shape.isFixed())
                         : !tensor.type.shape.isFixed())
      fail("a tensor of {} cannot be in this program", toString(tensor.type));
  }
  for (const TensorIndex input : program.inputs) {
    if (tensorAt(program, input).constant) fail("an input is a constant");
  }
  for (const TensorIndex output : program.outputs) tensorAt(program, output);
  for (const Step& step : program.steps) {
    withContext([&] { return "step " + inQuotes(step.name); }, [&] { verifyStep(program, step, false); });
  }
  verifyDerivations(program);
  verifyStructure(program);
  verifyOrder(program);
  verifyBodies(program);
}

std::string describeInputs(std::span<const std::string> names, std::span<const Shape> shapes) {
  std::string text = "for the inputs";
  for (std::size_t input = 0; input < shapes.size(); ++input)
    text += formatted("{} '{}' {}", input == 0 ? "" : ",", names[input], toString(shapes[input]));
  return text;
}

void checkInputShapes(const Program& program, std::span<const std::string> names, std::span<const Shape> shapes,
                      Dimensions registers) {
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    const Sizes& declared = program.tensors[program.inputs[input]].type.shape;
    const Shape expected = lookUp(declared, registers);
    if (expected == shapes[input]) continue;
    const auto axis = std::ranges::mismatch(expected, shapes[input]).in1 - expected.begin();
    if (expected.size() == shapes[input].size() && !declared.at(axis).isFixed())
      fail("axis {} of input '{}' differs from an earlier axis of its name", axis, names[input]);
    fail("input '{}' must be {}", names[input], toString(expected));
  }
}

}  // namespace poprt::program
