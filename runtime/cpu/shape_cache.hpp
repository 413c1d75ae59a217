#pragma once

#include <map>

#include "runtime/cpu/runnable_plan.hpp"

namespace poprt::cpu {

/// A program, prepared for the sizes that it has lately run with.
class ShapeCache {
 public:
  struct Prepared {
    Prepared(const Analysis& analysis, const RunSizes& sizes)
        : sized(analysis, sizes), plans(analysis.program.modelCount()) {}

    SizedProgram sized;
    std::vector<std::optional<RunnablePlan>> plans;  // For each model, once it has run alone.
    uint64_t lastUse = 0;
  };

  /// The program and the constants are as for an Executor, and must outlive this. If the program is a segment,
  /// `wholeSteps` counts the steps of all, which share the room for shapes.
  ShapeCache(const program::Program& program, std::span<const void* const> constants, Edges edges,
             std::size_t wholeSteps = 0);

  const Analysis& analysis() const { return analysis_; }

  /// For the sizes that the key stands for. `findSizes` gives them if they are new.
  const std::shared_ptr<Prepared>& find(const program::Shape& key, const auto& findSizes) {
    if (latest_ == recent_.end() || latest_->first != key) latest_ = recent_.find(key);
    if (latest_ == recent_.end()) add(key, findSizes());
    latest_->second->lastUse = ++lookups_;
    return latest_->second;
  }

  RunnablePlan& planOf(Prepared& prepared, const program::ModelRanges& model, uint64_t memoryLimit);

  /// The kernels of a large shape may hold large tables.
  void dropPlansLargerThan(int64_t arenaBytes);

 private:
  void add(const program::Shape& key, const RunSizes& sizes);

  Analysis analysis_;
  std::span<const void* const> constants_;
  Edges edges_;
  std::size_t capacity_;
  std::map<program::Shape, std::shared_ptr<Prepared>> recent_;
  decltype(recent_)::iterator latest_ = recent_.end();
  uint64_t lookups_ = 0;
};

}  // namespace poprt::cpu
