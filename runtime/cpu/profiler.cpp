#include "runtime/cpu/profiler.hpp"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::cpu {
namespace {

using namespace program;  // NOLINT(google-build-using-namespace)

std::atomic<Profiler*> activeProfiler = nullptr;

/// The length of the sum behind each element of the result, or 0 if the step has no product.
int64_t depthOf(const Primitive& primitive, OperandTypes operands, const TensorType& result) {
  if (std::holds_alternative<MatMul>(primitive) || std::holds_alternative<BlockMatMul>(primitive))
    return operands[0].dim(-1);
  if (const auto* convolution = std::get_if<Convolution>(&primitive)) {
    return product(convolution->window.size) * operands[0].dim(-1) / convolution->groups;
  }
  if (const auto* quantized = std::get_if<QuantizedProduct>(&primitive)) return quantized->depthOf(operands[0]);
  if (!std::holds_alternative<Attention>(primitive) || result.count() == 0) return 0;
  return operands[1].dim(1) * (operands[1].dim(-1) + result.dim(-1)) / result.dim(-1);
}

}  // namespace

Profiler::Profiler() { activeProfiler = this; }
Profiler::~Profiler() { activeProfiler = nullptr; }
Profiler* Profiler::active() { return activeProfiler; }

void Profiler::record(std::size_t index, const std::string& name, std::span<const kernels::Stage> stages,
                      Clock::time_point start, Clock::time_point end) {
  Step step{.index = index, .name = name, .flops = 0, .start = start, .end = end};
  for (const auto& [primitive, operands] : std::views::reverse(stages)) {
    const TensorType result = infer(primitive, operands);
    const int64_t depth = depthOf(primitive, operands, result);
    step.flops += 2.0 * depth * result.count();
    if (!step.description.empty()) continue;
    step.description = formatted(
        "{} {}", stages.size() > 1 ? formatted("chain of {} to", stages.size()) : std::string(nameOf(primitive)),
        toString(result.shape));
    if (depth > 0 && stages.size() == 1) step.description += formatted(" depth {}", depth);
  }
  const std::scoped_lock lock(mutex_);
  steps_.push_back(std::move(step));
}

double Profiler::measurePeakFlops() {
  constexpr int kTries = 20;
  constexpr int64_t kTasksEach = 16;
  constexpr int64_t kFlopsPerTask = int64_t{1} << 25;
  const int64_t tasks = kTasksEach * base::threadCount();
  const base::BusyThread busy;
  std::chrono::duration<double> shortest = Clock::duration::max();
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const Clock::time_point start = Clock::now();
    base::parallelFor(tasks, [](int64_t, int) { kernels::spendFlops(kFlopsPerTask); });
    shortest = std::min<std::chrono::duration<double>>(shortest, Clock::now() - start);
  }
  return static_cast<double>(tasks * kFlopsPerTask) / shortest.count();
}

}  // namespace poprt::cpu
