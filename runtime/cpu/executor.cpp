#include "runtime/cpu/executor.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "runtime/base/text.hpp"

namespace poprt::cpu {
namespace {

using program::TensorIndex;

/// A shape takes about a kilobyte for each kind of step, and a tenth of that for each step.
std::size_t mostPreparedShapes(const Analysis& analysis) {
  constexpr std::size_t kMostKilobytes = 8192;
  const std::size_t kilobytes = analysis.steps.examples.size() + analysis.steps.of.size() / 10 + 1;
  return std::clamp<std::size_t>(kMostKilobytes / kilobytes, 16, 512);
}

void checkMemoryLimit(int64_t arenaBytes, uint64_t limit) {
  if (std::cmp_greater(arenaBytes, limit))
    fail("the request needs {} bytes, which is past the limit of {} (maxRequestBytes)", arenaBytes, limit);
}

/// The device still works after this, so it must not look like a fault.
decltype(auto) withMemoryErrors(const auto& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    fail("not enough memory for the request");
  }
}

}  // namespace

Executor::Executor(const program::Program& program, std::vector<const void*> constants,
                   std::vector<std::string> inputNames)
    : program_(program), constants_(std::move(constants)), inputNames_(std::move(inputNames)), analysis_(program) {
  if (program_.isOpen()) return;
  try {
    deriveConstants();
    whole_ = std::make_shared<Prepared>(analysis_, RunSizes());
    for (std::size_t model = 0; model < program_.modelCount(); ++model)
      planOf(*whole_, program_.model(model), UINT64_MAX).claim(workspace_);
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

std::shared_ptr<Executor::Prepared> Executor::findOrPrepare(const auto& findSizes) {
  auto found = recent_.find(key_);
  if (found == recent_.end()) {
    auto prepared = std::make_shared<Prepared>(analysis_, findSizes());
    if (recent_.size() >= mostPreparedShapes(analysis_))
      recent_.erase(std::ranges::min_element(recent_, {}, [](const auto& entry) { return entry.second->lastUse; }));
    found = recent_.emplace(key_, std::move(prepared)).first;
  }
  found->second->lastUse = ++lookups_;
  return found->second;
}

std::shared_ptr<Executor::Prepared> Executor::prepareOpen(std::span<const program::Shape> inputShapes) {
  key_.clear();
  for (const program::Shape& shape : inputShapes) {
    key_.push_back(std::ssize(shape));
    key_.insert(key_.end(), shape.begin(), shape.end());
  }
  return findOrPrepare([&] {
    RunSizes sizes{program_.sizes.run(inputShapes)};
    for (std::size_t input = 0; input < inputShapes.size(); ++input) {
      const program::Shape expected = lookUp(program_.tensors[program_.inputs[input]].type.shape, sizes.registers);
      if (expected != inputShapes[input])
        fail("input '{}' must be {}", inputNames_[input], program::toString(expected));
    }
    return sizes;
  });
}

std::string Executor::describe(std::span<const program::Shape> inputShapes) const {
  std::string text = "for the inputs";
  for (std::size_t input = 0; input < inputShapes.size(); ++input)
    text += formatted("{} '{}' {}", input == 0 ? "" : ",", inputNames_[input], program::toString(inputShapes[input]));
  return text;
}

RunnablePlan& Executor::planOf(Prepared& prepared, const program::ModelRanges& model, uint64_t memoryLimit) {
  std::optional<RunnablePlan>& runnable = prepared.plans[model.index];
  if (runnable) {
    checkMemoryLimit(runnable->arenaBytes(), memoryLimit);
    return *runnable;
  }
  Plan plan = planAlone(prepared.sized, model);
  checkMemoryLimit(plan.arenaBytes, memoryLimit);  // First, since the kernels of a large shape may hold large tables.
  return runnable.emplace(std::move(plan), program_, constants_);
}

void Executor::run(const program::Invocation& invocation) {
  if (program_.isOpen() && invocation.requests > 1) return runTogether(invocation);
  std::shared_ptr<Prepared> prepared = whole_;
  const auto prepare = [&]() -> RunnablePlan& {
    if (program_.isOpen()) {
      prepared = prepareOpen(invocation.inputShapes);
    } else if (invocation.tokens != 0 || invocation.requests != 0) {
      key_ = {invocation.tokens, invocation.requests};
      prepared = findOrPrepare([&] { return RunSizes{.tokens = invocation.tokens, .requests = invocation.requests}; });
    }
    RunnablePlan& plan = planOf(*prepared, invocation.model, program_.isOpen() ? invocation.memoryLimit : UINT64_MAX);
    claimWorkspace(plan);
    return plan;
  };
  const auto safely = [&]() -> RunnablePlan& { return withMemoryErrors(prepare); };
  const RunnablePlan& plan =
      program_.isOpen() ? withContext([&] { return describe(invocation.inputShapes); }, safely) : safely();
  plan.run(invocation, branches_);
}

// The same requests seldom meet twice, so their plan is not kept. Its kernels are, with each request's shape.
void Executor::runTogether(const program::Invocation& invocation) {
  std::vector<std::shared_ptr<Prepared>> held;
  std::optional<RunnablePlan> runnable;
  withMemoryErrors([&] {
    std::vector<SizedProgram*> requests;
    for (int64_t request = 0; request < invocation.requests; ++request) {
      const auto shapes = invocation.inputShapes.subspan(request * program_.inputs.size(), program_.inputs.size());
      held.push_back(withContext([&] { return describe(shapes); }, [&] { return prepareOpen(shapes); }));
      requests.push_back(&held.back()->sized);
    }
    Plan plan = planTogether(requests);
    checkMemoryLimit(plan.arenaBytes, invocation.memoryLimit);
    claimWorkspace(runnable.emplace(std::move(plan), program_, constants_));
  });
  runnable->run(invocation, branches_);
}

// Fresh pages are slow to touch, so memory is kept while it is less than twice what a recent request has needed.
void Executor::claimWorkspace(RunnablePlan& plan) {
  constexpr int64_t kAlwaysKept = int64_t{4} << 20;
  recentArenaBytes_[runs_++ % recentArenaBytes_.size()] = plan.arenaBytes();
  const int64_t needed = std::max(std::ranges::max(recentArenaBytes_), kAlwaysKept);
  if (program_.isOpen() && workspace_.arena.bytes / 2 > needed) {
    workspace_ = {};
    std::erase_if(recent_, [&](const auto& entry) {
      const std::optional<RunnablePlan>& alone = entry.second->plans.front();
      return alone && alone->arenaBytes() > needed;
    });
  }
  plan.claim(workspace_);
}

}  // namespace poprt::cpu
