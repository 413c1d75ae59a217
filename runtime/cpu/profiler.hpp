#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::cpu {

/// While one lives, each cpu::Executor of the process tells it the wall-clock time of each step. It must outlive the
/// runs.
class Profiler {
 public:
  using Clock = std::chrono::steady_clock;

  struct Step {
    std::size_t index;  // Among the calls of its run.
    std::string name;
    std::string description;
    double flops;  // Two for each multiplication in the definition of its products, however they are computed.
    Clock::time_point start;
    Clock::time_point end;
  };

  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  static Profiler* active();

  /// `stages` are the step, or those of a chain in order.
  void record(std::size_t index, const std::string& name, std::span<const kernels::Stage> stages,
              Clock::time_point start, Clock::time_point end);
  const std::vector<Step>& steps() const { return steps_; }

  /// Times a loop of nothing but float32 multiply-adds on all threads, for about a tenth of a second.
  static double measurePeakFlops();

 private:
  std::mutex mutex_;
  std::vector<Step> steps_;
};

}  // namespace poprt::cpu
