#include "runtime/cpu/shape_cache.hpp"

#include <algorithm>

namespace poprt::cpu {
namespace {

/// A shape takes about a kilobyte for each kind of step, and a tenth of that for each step.
std::size_t mostPreparedShapes(const Analysis& analysis, std::size_t wholeSteps) {
  constexpr std::size_t kMostKilobytes = 8192;
  const std::size_t kilobytes = std::max(analysis.steps.examples.size() + analysis.steps.of.size() / 10, wholeSteps);
  return std::clamp<std::size_t>(kMostKilobytes / (kilobytes + 1), 16, 512);
}

}  // namespace

ShapeCache::ShapeCache(const program::Program& program, std::span<const void* const> constants, Edges edges,
                       std::size_t wholeSteps)
    : analysis_(program), constants_(constants), edges_(edges), capacity_(mostPreparedShapes(analysis_, wholeSteps)) {}

void ShapeCache::add(const program::Shape& key, const RunSizes& sizes) {
  auto prepared = std::make_shared<Prepared>(analysis_, sizes);
  if (recent_.size() >= capacity_)
    recent_.erase(std::ranges::min_element(recent_, {}, [](const auto& entry) { return entry.second->lastUse; }));
  latest_ = recent_.emplace(key, std::move(prepared)).first;
}

RunnablePlan& ShapeCache::planOf(Prepared& prepared, const program::ModelRanges& model, uint64_t memoryLimit) {
  std::optional<RunnablePlan>& runnable = prepared.plans[model.index];
  if (runnable) {
    checkMemoryLimit(runnable->arenaBytes(), memoryLimit);
    return *runnable;
  }
  Plan plan = planAlone(prepared.sized, model, edges_);
  checkMemoryLimit(plan.arenaBytes, memoryLimit);  // Before any kernel is made.
  return runnable.emplace(std::move(plan), analysis_.program, constants_);
}

void ShapeCache::dropPlansLargerThan(int64_t arenaBytes) {
  std::erase_if(recent_, [&](const auto& entry) {
    const std::optional<RunnablePlan>& alone = entry.second->plans.front();
    return alone && alone->arenaBytes() > arenaBytes;
  });
  latest_ = recent_.end();
}

}  // namespace poprt::cpu
