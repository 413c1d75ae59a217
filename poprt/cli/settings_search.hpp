// Searches for the settings that give a model the most throughput for each IPU, perhaps within a latency.
//
// Each trial is a whole tile plan, so the search must be short. For each precision it takes the fewest IPUs that hold
// the model, and doubles the batch until memory, the latency or a lack of gain stops it. Each trial's report tells the
// number of I/O tiles for the next, and whether less memory for temporaries would make room.
#pragma once

#include <functional>
#include <set>

#include "poprt/report/tuning.hpp"

namespace poprt::cli {

struct SearchSpace {
  std::vector<std::string> precisions;  // The most exact first.
  bool batchIsOpen = true;
  std::optional<int64_t> ipus;         // If the user has chosen how the model is sharded.
  std::set<std::string> fixedOptions;  // Keys of --compiler_options that the user has set.
  std::optional<double> maxLatencySeconds;
};

/// Plans the model. It may give nothing for settings that are far too large.
using TrialRunner = std::function<std::optional<report::Trial>(const report::Settings&)>;

/// Throws if no settings fit within the latency, and says how near the best came.
report::Tuning searchSettings(const SearchSpace& space, const TrialRunner& run);

}  // namespace poprt::cli
