#include <map>

#include "runtime/cpu/batch_parts.hpp"
#include "runtime/cpu/chains.hpp"
#include "runtime/cpu/plan_writer.hpp"

namespace poprt::cpu {
namespace {

using program::Range;
using program::TensorIndex;

class LonePlanner {
 public:
  explicit LonePlanner(SizedProgram& sized) : sized_(sized), program_(sized.program()), writer_(sized.analysis()) {}

  Plan plan(const program::ModelRanges& model, Edges edges) && {
    if (edges == Edges::kInPlace) writer_.leaveEdgesInPlace();
    for (const TensorIndex input : model.inputs.of(program_.inputs)) {
      writer_.allocate(input, sized_.bytesOf(input));
      writer_.plan().inputs.push_back({&sized_.typeOf(input), writer_.addPlace(input, 0)});
    }
    int64_t next = model.steps.begin;
    for (const SplitSteps& split : findStepsToSplit(sized_, model.steps)) {
      addWhole({next, split.steps.begin});
      addInParts(split);
      next = split.steps.end;
    }
    addWhole({next, model.steps.end});
    for (const TensorIndex output : model.outputs.of(program_.outputs))
      writer_.plan().outputs.push_back({&sized_.typeOf(output), writer_.addPlace(output, 0)});
    return std::move(writer_).finish();
  }

 private:
  void forEachChain(Range steps, const auto& action) const {
    while (steps.size() > 0) {
      const Range chain = firstChainOf(sized_, steps);
      action(chain, program_.steps[chain.end - 1].result);
      steps.begin = chain.end;
    }
  }

  Work& addWork(Range chain, const auto& stageOf) {
    Work& work = writer_.plan().ownWorks.emplace_back();
    for (int64_t step = chain.begin; step < chain.end; ++step) work.stages.push_back(stageOf(step));
    return work;
  }

  void addWhole(Range steps) {
    const auto atStart = [](auto...) { return 0; };
    const auto stageOf = [&](int64_t step) { return sized_.stageOf(step); };
    forEachChain(steps, [&](Range chain, TensorIndex result) {
      writer_.allocate(result, sized_.bytesOf(result));
      writer_.addCall(chain.size() == 1 ? sized_.workOf(chain.begin) : addWork(chain, stageOf), chain, atStart,
                      atStart);
      writer_.releaseAfter(chain);
    });
  }

  /// A tensor that only these steps use holds one part at a time. Each of the others is whole, and a part works on its
  /// slice in place.
  void addInParts(const SplitSteps& split) {
    const auto isLocal = [&](TensorIndex tensor) {
      const Lifetime& lifetime = sized_.analysis().lifetimeOf(tensor);
      return lifetime.writer >= split.steps.begin && lifetime.lastUse < split.steps.end;
    };
    const auto itemBytesOf = [&](TensorIndex tensor) { return sized_.bytesOf(tensor) / split.batch; };
    for (const program::Step& step : split.steps.of(program_.steps)) {
      if (!isLocal(step.result)) writer_.allocate(step.result, sized_.bytesOf(step.result));
    }
    std::map<std::pair<int64_t, int64_t>, Work*> works;  // By the chain's first step, and the number of items.
    for (int64_t first = 0; first < split.batch; first += split.itemsEach) {
      const int64_t items = std::min(split.itemsEach, split.batch - first);
      const auto startOf = [&](TensorIndex tensor) { return isLocal(tensor) ? 0 : first * itemBytesOf(tensor); };
      const auto offsetOf = [&](int64_t step, std::size_t operand) {
        return isPerItem(sized_, step, operand) ? startOf(program_.steps[step].operands[operand]) : 0;
      };
      forEachChain(split.steps, [&](Range chain, TensorIndex result) {
        Work*& work = works[{chain.begin, items}];
        if (work == nullptr) work = &addWork(chain, [&](int64_t step) { return stageForItems(sized_, step, items); });
        if (isLocal(result)) writer_.allocate(result, items * itemBytesOf(result));
        writer_.addCall(*work, chain, offsetOf, startOf);
        writer_.releaseAfter(chain, split.steps.begin);
      });
    }
    writer_.releaseAfter(split.steps);
  }

  SizedProgram& sized_;
  const program::Program& program_;
  PlanWriter writer_;
};

}  // namespace

Plan planAlone(SizedProgram& sized, const program::ModelRanges& model, Edges edges) {
  return LonePlanner(sized).plan(model, edges);
}

int64_t arenaBytesOf(const program::Program& program) {
  const Analysis analysis(program);
  SizedProgram sized(analysis, {});
  int64_t bytes = 0;
  for (std::size_t model = 0; model < program.modelCount(); ++model)
    bytes = std::max(bytes, planAlone(sized, program.model(model)).arenaBytes);
  return bytes;
}

}  // namespace poprt::cpu
