#include "runtime/cpu/executor.hpp"

#include <new>
#include <utility>

#include "runtime/base/text.hpp"

namespace poprt::cpu {

using program::TensorIndex;

Executor::Executor(const program::Program& program, std::vector<const void*> constants,
                   std::vector<std::string> inputNames)
    : program_(program), constants_(std::move(constants)), inputNames_(std::move(inputNames)) {
  if (program_.hasControlSteps()) {
    interpreter_.emplace(program_, constants_, inputNames_);
    return;
  }
  shapes_.emplace(program_, constants_, Edges::kCopied);
  if (program_.isOpen()) return;
  try {
    deriveConstants();
    whole_ = std::make_shared<ShapeCache::Prepared>(shapes_->analysis(), RunSizes());
    for (std::size_t model = 0; model < program_.modelCount(); ++model)
      shapes_->planOf(*whole_, program_.model(model), UINT64_MAX).claim(workspace_);
  } catch (const std::bad_alloc&) {
    fail("not enough memory to load the model, whose activations take {} bytes", arenaBytesOf(program_));
  }
}

void Executor::deriveConstants() {
  if (program_.derivations.empty()) return;
  std::vector<int> readersLeft(program_.tensors.size());
  for (const auto* steps : {&program_.derivations, &program_.steps}) {
    for (const program::Step& step : *steps) {
      for (const TensorIndex operand : step.operands) ++readersLeft[operand];
    }
  }
  for (const TensorIndex output : program_.outputs) ++readersLeft[output];

  for (const program::Step& step : program_.derivations) {
    std::vector<popef::io::Bytes> operands;
    operands.reserve(step.operands.size());
    for (const TensorIndex operand : step.operands) {
      operands.push_back(popef::io::Bytes::borrow(constants_[operand], program_.tensors[operand].type.bytes()));
    }
    derived_[step.result] =
        withContext([&] { return "node " + inQuotes(step.name); },
                    [&] { return kernels::evaluate(step.primitive, program_.operandTypes(step), operands); });
    constants_[step.result] = derived_[step.result].data();
    for (const TensorIndex operand : step.operands) {
      if (--readersLeft[operand] == 0) derived_.erase(operand);
    }
  }
}

Executor::Prepared Executor::prepareOpen(std::span<const program::Shape> inputShapes) {
  key_.clear();
  for (const program::Shape& shape : inputShapes) {
    key_.push_back(std::ssize(shape));
    key_.insert(key_.end(), shape.begin(), shape.end());
  }
  program::Shape registers;
  return shapes_->find(key_, [&] {
    registers = program_.sizes.run(inputShapes);
    checkInputShapes(program_, inputNames_, inputShapes, registers);
    return RunSizes{registers};
  });
}

void Executor::run(const program::Invocation& invocation) {
  if (interpreter_) return interpreter_->run(invocation);
  if (!program_.isOpen()) return runFixed(invocation);
  invocation.requests > 1 ? runTogether(invocation) : runOpen(invocation);
}

void Executor::runFixed(const program::Invocation& invocation) {
  withMemoryErrors([&]() -> RunnablePlan& {
    ShapeCache::Prepared* prepared = whole_.get();
    if (invocation.tokens != 0 || invocation.requests != 0) {
      key_ = {invocation.tokens, invocation.requests};
      prepared =
          shapes_->find(key_, [&] { return RunSizes{.tokens = invocation.tokens, .requests = invocation.requests}; })
              .get();
    }
    RunnablePlan& plan = shapes_->planOf(*prepared, invocation.model, UINT64_MAX);
    plan.claim(workspace_);
    return plan;
  }).run(invocation, branches_);
}

void Executor::runOpen(const program::Invocation& invocation) {
  Prepared prepared;
  const auto prepare = [&]() -> RunnablePlan& {
    prepared = prepareOpen(invocation.inputShapes);
    RunnablePlan& plan = shapes_->planOf(*prepared, invocation.model, invocation.memoryLimit);
    claimWorkspace(plan);
    return plan;
  };
  withContext([&] { return program::describeInputs(inputNames_, invocation.inputShapes); },
              [&]() -> RunnablePlan& { return withMemoryErrors(prepare); })
      .run(invocation, branches_);
}

// The same requests seldom meet twice, so their plan is not kept. Its kernels are, with each request's shape.
void Executor::runTogether(const program::Invocation& invocation) {
  std::vector<Prepared> held;
  std::optional<RunnablePlan> runnable;
  withMemoryErrors([&] {
    std::vector<SizedProgram*> requests;
    for (int64_t request = 0; request < invocation.requests; ++request) {
      const auto shapes = invocation.inputShapes.subspan(request * program_.inputs.size(), program_.inputs.size());
      held.push_back(withContext([&] { return program::describeInputs(inputNames_, shapes); },
                                 [&] { return prepareOpen(shapes); }));
      requests.push_back(&held.back()->sized);
    }
    Plan plan = planTogether(requests);
    checkMemoryLimit(plan.arenaBytes, invocation.memoryLimit);
    claimWorkspace(runnable.emplace(std::move(plan), program_, constants_));
  });
  runnable->run(invocation, branches_);
}

void Executor::claimWorkspace(RunnablePlan& plan) {
  if (const std::optional<int64_t> needed = workspace_.shrinkFor(plan.arenaBytes()))
    shapes_->dropPlansLargerThan(*needed);
  plan.claim(workspace_);
}

}  // namespace poprt::cpu
