// The settings that poprt tune has tried, and the best of them, as text, JSON and HTML.
#pragma once

#include <map>

#include "poprt/report/report.hpp"

namespace poprt::report {

constexpr const char* kProportionOption = "available_memory_proportion";

struct Settings {
  int64_t batchSize = 0;  // 0 where the model or the user has fixed the shapes.
  std::string precision;
  int64_t ipus = 1;
  std::map<std::string, std::string> options;  // As --compiler_options takes them. Those of several IPUs are included.

  bool operator==(const Settings&) const = default;
};

struct Trial {
  Settings settings;
  Report report;
  std::string command;  // That compiles the model with these settings.

  /// Copies of a model on further IPUs multiply its throughput, so settings are judged by this.
  double samplesPerSecondEachIpu() const { return report.samplesPerSecond() / static_cast<double>(settings.ipus); }
};

struct Tuning {
  std::optional<double> maxLatencySeconds;
  std::vector<Trial> trials;
  std::vector<std::size_t> picks;  // A trial for each precision and number of IPUs that has one, the best first.
};

/// One line, without its end.
std::string toText(const Trial& trial);

// These need at least one pick.
std::string toText(const Tuning& tuning);
std::string toJson(const Tuning& tuning);
/// The best trial's report, with a chart of all trials.
std::string toHtml(const Tuning& tuning);

}  // namespace poprt::report
