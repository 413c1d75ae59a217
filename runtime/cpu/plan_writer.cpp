#include "runtime/cpu/plan_writer.hpp"

#include <algorithm>
#include <utility>

namespace poprt::cpu {

void PlanWriter::leaveEdgesInPlace() {
  plan_.edges = Edges::kInPlace;
  for (const auto* edges : {&analysis_.program.inputs, &analysis_.program.outputs}) {
    for (const program::TensorIndex tensor : *edges) blocks_[tensor].isOutside = true;
  }
}

void PlanWriter::releaseAfter(program::Range steps, int64_t firstWriter) {
  const auto release = [&](program::TensorIndex tensor) {
    const Lifetime& lifetime = analysis_.lifetimeOf(tensor);
    if (lifetime.lastUse >= steps.end || lifetime.writer < firstWriter) return;
    Block& block = blocks_[analysis_.program.ownerOf(tensor)];
    arena_.release(block.offset, std::exchange(block.bytes, 0));
  };
  for (const program::Step& step : steps.of(analysis_.program.steps)) {
    forEachCondition(analysis_.program, step, release);
    std::ranges::for_each(step.operands, release);
    release(step.result);
  }
}

std::size_t PlanWriter::addPlace(program::TensorIndex tensor, int64_t offset) {
  plan_.places.push_back({tensor, blocks_[analysis_.program.ownerOf(tensor)].offset + offset});
  return plan_.places.size() - 1;
}

Plan PlanWriter::finish() && {
  plan_.arenaBytes = arena_.peak();
  return std::move(plan_);
}

}  // namespace poprt::cpu
