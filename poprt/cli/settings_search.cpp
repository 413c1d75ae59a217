#include "poprt/cli/settings_search.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

#include "runtime/base/fail.hpp"

namespace poprt::cli {
namespace {

using report::Settings;
using report::Trial;

constexpr int64_t kLargestBatch = int64_t{1} << 20;
/// A gain below this is well within the simulator's error, and not worth a further trial, precision or IPU.
constexpr double kNotableGain = 1.05;
/// Poplar passes available_memory_proportion where it finds no plan within it. So settings that fit only by lowering it
/// may fail on a chip, and must be this much faster to be picked.
constexpr double kGainWorthRisk = 1.2;

class SettingsSearch {
 public:
  SettingsSearch(const SearchSpace& space, const TrialRunner& run) : space_(space), run_(run) {}

  report::Tuning search() && {
    for (const std::string& precision : space_.precisions) {
      for (int64_t ipus = space_.ipus.value_or(1); ipus <= program::kMaxIpus; ipus *= 2) {
        if (climb(startOf(precision, ipus, 1)) || space_.ipus) break;
      }
    }
    // Further IPUs leave room for a larger batch, which may pay for them.
    if (const std::vector<std::size_t> best = picks(); !best.empty() && !space_.ipus) {
      const Settings& settings = trials_[best.front()].settings;
      if (settings.ipus < program::kMaxIpus) climb(startOf(settings.precision, 2 * settings.ipus, settings.batchSize));
    }
    std::vector<std::size_t> best = picks();
    if (best.empty()) failWithNearest();
    return {space_.maxLatencySeconds,
            {std::make_move_iterator(trials_.begin()), std::make_move_iterator(trials_.end())},
            std::move(best)};
  }

 private:
  Settings with(Settings settings, const std::string& key, const std::string& value) const {
    if (!space_.fixedOptions.contains(key)) settings.options[key] = value;
    return settings;
  }

  /// These options never make a plan slower, and Graphcore's own benchmarks set them, so they are not searched.
  Settings startOf(const std::string& precision, int64_t ipus, int64_t batchSize) const {
    Settings settings{space_.batchIsOpen ? batchSize : 0, precision, ipus};
    settings = with(with(settings, "batches_per_step", "128"), "stream_buffering_depth", "2");
    settings = with(with(settings, "use_128bit_conv_unit_load", "1"), "enable_fast_reduce", "1");
    if (ipus == 1) return settings;
    settings = with(settings, "enable_pipelining", "1");
    return space_.ipus ? settings
                       : with(with(settings, "num_ipus", std::to_string(ipus)), "virtual_graph_mode", "auto");
  }

  Settings withIoTiles(Settings settings, int64_t tiles) const {
    settings.options.erase("num_io_tiles");
    return tiles == 0 ? settings : with(std::move(settings), "num_io_tiles", std::to_string(tiles));
  }

  /// The trial's settings for another batch, with the I/O tiles that should suit it.
  Settings resized(const Trial& trial, int64_t batchSize) const {
    const report::Report& report = trial.report;
    Settings settings = trial.settings;
    const double scale = batchSize == 0 ? 1 : static_cast<double>(batchSize) / static_cast<double>(settings.batchSize);
    settings.batchSize = batchSize;
    return withIoTiles(settings, simulator::chooseIoTiles(*report.target, report.time, report.ioTiles, scale).tiles);
  }

  /// Null if there is no plan. No settings are tried twice.
  const Trial* tryOnce(const Settings& settings) {
    const auto known = std::ranges::find(trials_, settings, &Trial::settings);
    if (known != trials_.end()) return &*known;
    std::optional<Trial> trial = run_(settings);
    return trial ? &trials_.emplace_back(std::move(*trial)) : nullptr;
  }

  /// Gives up some speed if that makes the settings fit, or meet the latency.
  const Trial* tryWithCures(const Settings& settings) {
    const Trial* trial = tryOnce(settings);
    if (trial != nullptr && trial->report.proportionThatFits && isInTime(*trial))
      trial = tryOnce(with(settings, report::kProportionOption, formatted("{}", *trial->report.proportionThatFits)));
    if (trial != nullptr && hasRoom(*trial) && !isInTime(*trial)) trial = tryOnce(withIoTiles(trial->settings, 0));
    return trial;
  }

  static bool hasRoom(const Trial& trial) { return trial.report.margin() >= simulator::kSafeMargin; }
  bool isInTime(const Trial& trial) const {
    return trial.report.time.latency <= space_.maxLatencySeconds.value_or(trial.report.time.latency);
  }
  bool qualifies(const Trial* trial) const { return trial != nullptr && hasRoom(*trial) && isInTime(*trial); }

  /// Goes through the batches from that of `start` on. Returns whether the first fits in memory.
  bool climb(const Settings& start) {
    const Trial* first = tryWithCures(start);
    if (!qualifies(first)) return first != nullptr && hasRoom(*first);
    tryWithCures(resized(*first, start.batchSize));
    for (const Trial* last = first; space_.batchIsOpen && last->settings.batchSize < kLargestBatch;) {
      const int64_t batch = last->settings.batchSize;
      const Trial* next = tryWithCures(resized(*last, 2 * batch));
      if (!qualifies(next)) {
        // The end of the memory is not approached like this, since the estimate may be a little off.
        if (next != nullptr && !isInTime(*next)) approachLatency(last, 2 * batch);
        break;
      }
      if (next->samplesPerSecondEachIpu() < kNotableGain * last->samplesPerSecondEachIpu()) break;
      last = next;
    }
    return true;
  }

  /// Bisects between a trial that is in time and a batch that is too slow.
  void approachLatency(const Trial* inTime, int64_t tooSlow) {
    constexpr int kMostSteps = 3;
    for (int step = 0; step < kMostSteps && tooSlow - inTime->settings.batchSize > 1; ++step) {
      const int64_t middle = std::midpoint(inTime->settings.batchSize, tooSlow);
      if (const Trial* trial = tryWithCures(resized(*inTime, middle)); qualifies(trial)) {
        inTime = trial;
      } else {
        tooSlow = middle;
      }
    }
  }

  std::size_t bestOf(const std::vector<std::size_t>& candidates) const {
    return std::ranges::max(candidates, {}, [&](std::size_t index) {
      const Trial& trial = trials_[index];
      return trial.samplesPerSecondEachIpu() /
             (trial.settings.options.contains(report::kProportionOption) ? kGainWorthRisk : 1);
    });
  }

  std::vector<std::size_t> picks() const {
    std::map<std::pair<std::ptrdiff_t, int64_t>, std::vector<std::size_t>> groups;  // By precision and IPUs.
    for (std::size_t index = 0; index < trials_.size(); ++index) {
      const Settings& settings = trials_[index].settings;
      const std::ptrdiff_t precision =
          std::ranges::find(space_.precisions, settings.precision) - space_.precisions.begin();
      if (qualifies(&trials_[index])) groups[{precision, settings.ipus}].push_back(index);
    }
    // A coarser precision or more IPUs come first only for a notable gain.
    std::vector<std::size_t> best;
    for (const auto& [key, candidates] : groups) {
      const std::size_t pick = bestOf(candidates);
      const auto isBeaten = [&](std::size_t other) {
        return kNotableGain * trials_[other].samplesPerSecondEachIpu() < trials_[pick].samplesPerSecondEachIpu();
      };
      const auto makesItPointless = [&](std::size_t other) {
        return trials_[other].settings.precision == trials_[pick].settings.precision &&
               kNotableGain * trials_[other].report.samplesPerSecond() > trials_[pick].report.samplesPerSecond();
      };
      if (std::ranges::none_of(best, makesItPointless)) best.insert(std::ranges::find_if(best, isBeaten), pick);
    }
    return best;
  }

  [[noreturn]] void failWithNearest() const {
    if (trials_.empty())
      fail("the model is too large for any number of IPUs; --ipu_version cpu serves it without them");
    const Trial& nearest = *std::ranges::min_element(trials_, {}, [](const Trial& trial) {
      return hasRoom(trial) ? std::pair(0.0, trial.report.time.latency) : std::pair(1 - trial.report.margin(), 0.0);
    });
    fail("no settings {}. The nearest is {}", hasRoom(nearest) ? "meet --max_latency_ms" : "fit with a safe margin",
         toText(nearest));
  }

  const SearchSpace& space_;
  const TrialRunner& run_;
  std::deque<Trial> trials_;  // Pointers to them stay valid.
};

}  // namespace

report::Tuning searchSettings(const SearchSpace& space, const TrialRunner& run) {
  return SettingsSearch(space, run).search();
}

}  // namespace poprt::cli
