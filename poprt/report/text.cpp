#include <algorithm>
#include <cmath>

#include "poprt/report/tuning.hpp"
#include "runtime/base/text.hpp"

namespace poprt::report {
namespace {

constexpr std::size_t kStepsShown = 10;

std::string withCommas(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto position = std::ssize(digits) - 3; position > 0; position -= 3) digits.insert(position, ",");
  return digits;
}

double percent(double part, double whole) { return whole == 0 ? 0 : 100 * part / whole; }

std::string labelled(std::string_view label, const std::string& value) {
  return formatted("  {:<18}{}\n", label, value);
}

std::string rateText(double perSecond) {
  return perSecond < 100 ? formatted("{:.3g}", perSecond) : withCommas(std::llround(perSecond));
}

std::string millisecondsText(double seconds) { return formatted("{:.{}f} ms", 1e3 * seconds, seconds < 1e-3 ? 3 : 2); }

std::string marginText(const Report& report) {
  return formatted("{:.0f}% {}", std::abs(std::floor(100 * report.margin())),
                   report.fitsWithPoplar() ? "of a tile to spare" : "more than a tile has");
}

/// What most readers came for: whether it fits, how fast it is, and what to change.
std::string summaryOf(const Report& report) {
  std::string text;
  if (report.fitsWithPoplar()) {
    const bool isClose = report.margin() < simulator::kSafeMargin;
    text += labelled("Fits", formatted("yes, with Poplar: {}{}", marginText(report),
                                       isClose ? ", which is within the estimate's error" : ""));
  } else {
    text += labelled("Fits", "NO, not with Poplar: it needs " + marginText(report));
    text += labelled("It would fit with", report.memoryCure);
  }
  text += labelled("Throughput", report.batchSize ? formatted("{} samples/s, in batches of {}",
                                                              rateText(report.samplesPerSecond()), *report.batchSize)
                                                  : rateText(1 / report.time.total) + " batches/s");
  text += labelled("Latency", millisecondsText(report.time.latency));
  for (std::string_view label = "Largest loss"; const auto& [cause, share, cure] : report.losses) {
    text += labelled(std::exchange(label, "Next loss"), formatted("{:.0f}% of the time: {}", 100 * share, cause));
    text += labelled("  Cure", cure.empty() ? "none that we know of" : cure);
  }
  return text;
}

std::string memoryOf(const Report& report) {
  const auto ofTile = [&](double bytes) {
    const int64_t capacity = report.target->tileBytes;
    return formatted("{} of {} bytes ({:.0f}%)", withCommas(std::llround(bytes)), withCommas(capacity),
                     percent(bytes, capacity));
  };
  const simulator::PoplarPeak& poplar = report.poplar;
  const auto kibibytes = [](double bytes) { return std::llround(bytes / 1024); };
  return labelled("With Poplar", ofTile(poplar.total()) + (poplar.isIoTile ? ", on an I/O tile" : "")) +
         labelled("  In KiB",
                  formatted("constants {}, activations {}, temporaries {}, code {}, imbalance {}",
                            kibibytes(poplar.constants), kibibytes(poplar.activations), kibibytes(poplar.temporaries),
                            kibibytes(poplar.code), kibibytes(poplar.imbalance))) +
         labelled("Our own plan", ofTile(report.maxTileBytes())) +
         labelled("  Mean tile", withCommas(static_cast<int64_t>(report.meanTileBytes())) + " bytes") +
         labelled("  Code, stacks", withCommas(report.codeBytes) + " bytes of each tile");
}

std::string warningsOf(const Report& report) {
  return join(report.warnings, "",
              [](const std::string& warning) { return formatted("\nWarning: {}.\n", printable(warning)); });
}

}  // namespace

std::string toText(const Trial& trial) {
  const auto& [settings, report, command] = trial;
  std::string text = settings.precision;
  if (report.batchSize) text += formatted(", batch {}", *report.batchSize);
  text += formatted(", {} IPU{}", settings.ipus, settings.ipus > 1 ? "s" : "");
  if (report.ioTiles > 0) text += formatted(", {} I/O tiles", report.ioTiles);
  if (const auto lowered = settings.options.find(kProportionOption); lowered != settings.options.end())
    text += ", memory proportion " + lowered->second;
  if (!report.fitsWithPoplar()) return formatted("{}: needs {}", text, marginText(report));
  return formatted("{}: {} {}/s{}, latency {}, {}", text, rateText(trial.samplesPerSecondEachIpu()),
                   report.batchSize ? "samples" : "batches", settings.ipus > 1 ? " for each IPU" : "",
                   millisecondsText(report.time.latency), marginText(report));
}

std::string toText(const Tuning& tuning) {
  const Report& best = tuning.trials[tuning.picks.front()].report;
  std::string text = formatted("{} on {}: {} settings tried. All times are simulated, and memory is Poplar's.\n",
                               printable(best.model), best.target->name, tuning.trials.size());
  std::string heading =
      formatted("\nThe most throughput for each IPU{}\n",
                tuning.maxLatencySeconds ? ", within " + millisecondsText(*tuning.maxLatencySeconds) : "");
  for (const std::size_t pick : tuning.picks) {
    const Trial& trial = tuning.trials[pick];
    text += formatted("{}  {}\n    {}\n", heading, toText(trial), printable(trial.command));
    heading = pick == tuning.picks.front() ? "\nThe best of other precisions and numbers of IPUs\n" : "";
  }
  return text + warningsOf(best);
}

std::string toText(const Report& report) {
  const simulator::Target& target = *report.target;
  const auto total = static_cast<double>(report.cycles.total());
  const auto microseconds = [](double seconds) { return formatted("{:.1f} us", 1e6 * seconds); };
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) { text += labelled(label, value); };

  text += formatted("{} on {}{}: {} tiles at {} GHz. All cycles and times are simulated.\n\n", printable(report.model),
                    report.ipus.size() > 1 ? formatted("{} x ", report.ipus.size()) : "", target.name,
                    withCommas(std::ssize(report.tileBytes)), target.clockHz / 1e9);
  text += summaryOf(report) + "\nMemory of the fullest tile\n" + memoryOf(report);

  if (report.ipus.size() > 1) {
    text += "\nIPUs\n";
    for (int index = 0; const IpuReport& ipu : report.ipus) {
      line(formatted("IPU {}", index++),
           formatted("{} cycles, fullest tile {} bytes, {} bytes in over links", withCommas(ipu.cycles),
                     withCommas(ipu.maxTileBytes), withCommas(ipu.linkBytes)));
    }
  }
  if (!report.stages.empty()) text += "\nPipeline\n";
  for (int index = 0; const auto& [ipu, cycles] : report.stages)
    line(formatted("Stage {}", index++), formatted("{} cycles on IPU {}", withCommas(cycles), ipu));

  if (!report.fusedModels.empty()) text += "\nFused models\n";
  for (int index = 0; const auto& [cycles, time] : report.fusedModels) {
    line(formatted("graph{}", index++),
         formatted("{} cycles, {} in steady state", withCommas(cycles.total()), microseconds(time.total)));
  }

  text += report.fusedModels.empty() ? "\nOne batch\n" : "\nOne batch of the slowest\n";
  line("Cycles", formatted("{}: {:.0f}% compute, {:.0f}% exchange, {:.0f}% sync", withCommas(report.cycles.total()),
                           percent(report.cycles.compute, total), percent(report.cycles.exchange, total),
                           percent(report.cycles.sync, total)));
  line(report.stages.empty() ? "On the chip" : "In the pipeline", microseconds(report.time.compute));
  line("Host transfers",
       formatted("{} in, {} out{}", microseconds(report.time.input), microseconds(report.time.output),
                 report.ioTiles > 0 ? formatted(", overlapped on {} I/O tiles", report.ioTiles) : ""));
  line("Staging, launch", formatted("{}, {}", microseconds(report.time.staging), microseconds(report.time.launch)));
  line("Steady state", formatted("{}, or {:.1f} batches/s", microseconds(report.time.total), 1 / report.time.total));
  if (constexpr double kNotable = 0.1; report.unchecked.share >= kNotable) {
    line("Never measured",
         formatted("{:.0f}% of the cycles: {}", 100 * report.unchecked.share, join(report.unchecked.operations, ", ")));
  }

  const auto lookups = std::ranges::count(report.steps, "lookup", &StepReport::method);
  if (const auto searches = std::ranges::count(report.steps, "search", &StepReport::method); lookups + searches > 0) {
    line("Gathers", formatted("{} by dynamic lookup, {} by searching every tile", lookups, searches));
  }

  std::vector<StepReport> steps = report.steps;
  int64_t allCycles = 0;
  for (const StepReport& step : steps) allCycles += step.cycles.total();
  std::ranges::stable_sort(steps, std::greater(), [](const StepReport& step) { return step.cycles.total(); });
  steps.resize(std::min(steps.size(), kStepsShown));
  text += formatted("\nThe {} slowest of {} steps{}\n", steps.size(), report.steps.size(),
                    report.fusedModels.empty() ? "" : " in all models");
  text +=
      formatted("  {:>12} {:>6} {:>6} {:>6}  {:<15}{}\n", "Cycles", "Share", "Tiles", "Passes", "Primitive", "Node");
  for (const StepReport& step : steps) {
    text += formatted("  {:>12} {:>5.1f}% {:>6} {:>6}  {:<15}{}\n", withCommas(step.cycles.total()),
                      percent(step.cycles.total(), allCycles), step.tiles, step.passes,
                      step.method.empty() ? step.primitive : step.primitive + '/' + step.method, printable(step.name));
  }
  return text + warningsOf(report);
}

}  // namespace poprt::report
