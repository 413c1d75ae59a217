// What `poprt bench --profile` prints. All times are wall-clock.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "runtime/cpu/profiler.hpp"

namespace poprt::cli {

class Profile {
 public:
  Profile(std::vector<cpu::Profiler::Step> runs, double peakFlops);

  void printTable(std::ostream& out) const;
  nlohmann::ordered_json toJson() const;

  /// In Chrome's trace event format, which Perfetto opens.
  void writeTrace(std::ostream& out) const;

 private:
  struct Row {
    const cpu::Profiler::Step* step;
    double seconds;  // The median.
    double shareOfPeak;
    int64_t runs;
  };

  /// All steps of one primitive, with each trip of a loop.
  struct Kind {
    std::string name;
    int64_t calls = 0;
    double seconds = 0;
  };

  void addUpKinds();

  std::vector<cpu::Profiler::Step> runs_;
  double peakFlops_;
  std::vector<Row> rows_;
  std::vector<Kind> kinds_;  // The costliest first.
  double seconds_ = 0;
  double flops_ = 0;
};

}  // namespace poprt::cli
