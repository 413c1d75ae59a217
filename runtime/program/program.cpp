#include "runtime/program/program.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/program/attributes.hpp"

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

void verifyResultType(const Program& program, const Step& step) {
  if (infer(step.primitive, program.operandTypes(step)) != program.tensors[step.result].type)
    fail("its result has the wrong type");
}

/// Placing an open program's tensors relies on each being written once, before it is read.
void verifyOpen(const Program& program) {
  if (program.modelCount() > 1 || !program.derivations.empty()) fail("an open program must be one plain model");
  std::vector<bool> written(program.tensors.size());
  const auto write = [&](TensorIndex tensor) {
    if (written[tensor] || program.tensors[tensor].reshapes) fail("tensor {} is written twice", tensor);
    written[tensor] = true;
  };
  const auto read = [&](TensorIndex tensor) {
    const Tensor& described = program.tensors[tensor];
    if (!described.constant && !written[described.reshapes.value_or(tensor)])
      fail("tensor {} is never written", tensor);
  };
  for (const Tensor& tensor : program.tensors) {
    if (tensor.extent != Extent::kFixed || (tensor.constant && !tensor.type.shape.isFixed()))
      fail("a tensor of {} cannot be in an open program", toString(tensor.type));
  }
  std::ranges::for_each(program.inputs, write);
  for (const Step& step : program.steps) {
    if (step.feedsNext) fail("an open program has no chains until its sizes are known");
    std::ranges::for_each(step.operands, read);
    write(step.result);
  }
  std::ranges::for_each(program.outputs, read);
  for (const Guard& guard : program.guards) read(guard.condition);
}

void verifyStep(const Program& program, const Step& step, bool derives) {
  const Tensor& result = tensorAt(program, step.result);
  if (derives ? !result.isDerived() : result.constant.has_value()) fail("it writes to a constant");
  for (const TensorIndex operand : step.operands) tensorAt(program, operand);
  if (program.isOpen()) return;
  verifyResultType(program, step);
  for (const TensorIndex operand : step.operands) {
    if (overlap(program.tensors[operand], result)) fail("its result overlaps an operand");
  }
}

void verifyChains(const Program& program) {
  for (std::size_t model = 0; model < program.modelCount(); ++model) {
    const Range own = program.model(model).steps;
    for (int64_t index = own.begin; index < own.end; ++index) {
      const Step& step = program.steps[index];
      if (step.feedsNext && (index + 1 == own.end || !canChain(program, step, program.steps[index + 1])))
        fail("step '{}' cannot feed the next", step.name);
    }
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

Program Program::withSizesOf(Dimensions registers) const {
  sizes.checkRequirements(registers);
  Program fixed{.steps = steps, .inputs = inputs, .outputs = outputs, .guards = guards};
  fixed.tensors.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    fixed.tensors.push_back({.type = {tensor.type.element, lookUp(tensor.type.shape, registers)},
                             .constant = tensor.constant,
                             .reshapes = tensor.reshapes});
  }
  // Each step is checked before any later one, so that the error names the node that first meets a wrong size.
  for (const TensorIndex input : inputs) checkType(fixed.tensors[input].type);
  const auto checkReshape = [&](TensorIndex index) {
    const Tensor& tensor = fixed.tensors[index];
    if (tensor.reshapes) infer(Reshape{tensor.type.shape}, {&fixed.tensors[*tensor.reshapes].type, 1});
  };
  for (Step& step : fixed.steps) {
    withContext([&] { return "node " + inQuotes(step.name); },
                [&] {
                  std::ranges::for_each(step.operands, checkReshape);
                  replaceOpenSizes(step.primitive, [&](const Size& size) { return lookUp(size, registers); });
                  verifyResultType(fixed, step);
                });
  }
  std::ranges::for_each(outputs, checkReshape);
  return fixed;
}

ModelRanges Program::model(std::size_t index) const {
  if (index >= modelCount()) fail("there is no model {}; the program has {}", index, modelCount());
  const ModelStart begin = index == 0 ? ModelStart() : laterModels[index - 1];
  const ModelStart end = index < laterModels.size()
                             ? laterModels[index]
                             : ModelStart{std::ssize(steps), std::ssize(inputs), std::ssize(outputs)};
  return {{begin.step, end.step}, {begin.input, end.input}, {begin.output, end.output}};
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

bool canChain(const Program& program, const Step& step, const Step& next) {
  const auto slidesDown = [&](const Step& each) {
    const Window* window = windowOf(each.primitive);
    if (window == nullptr || window->rank() != 2 || each.guard != Guard::kNone) return false;
    const Tensor& input = program.tensors[each.operands[0]];
    // Each row of the result touches the input, and leaves no gap after the one before.
    return input.extent == Extent::kFixed && input.type.count() > 0 && program.tensors[each.result].type.count() > 0 &&
           std::max({window->padBefore[0] + 1, window->padAfter[0] + 1, window->strides[0]}) <= window->extent(0);
  };
  return slidesDown(step) && slidesDown(next) && next.operands[0] == step.result;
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
    const auto [steps, inputs, outputs] = program.model(index);
    for (const Range range : {steps, inputs, outputs}) {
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
  if (program.arenaBytes < 0) fail("the arena has a negative size");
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
    if (tensor.constant || program.isOpen()) continue;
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
    withContext([&] { return "step " + inQuotes(step.name); }, [&] { verifyStep(program, step, false); });
  }
  verifyDerivations(program);
  verifyStructure(program);
  program.isOpen() ? verifyOpen(program) : verifyChains(program);
}

}  // namespace poprt::program
