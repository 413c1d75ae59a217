#include <algorithm>

#include "poprt/report/report.hpp"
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

}  // namespace

std::string toText(const Report& report) {
  const simulator::Target& target = *report.target;
  const auto total = static_cast<double>(report.cycles.total());
  const auto microseconds = [](double seconds) { return formatted("{:.1f} us", 1e6 * seconds); };
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += formatted("  {:<18}{}\n", label, value);
  };

  text += formatted("{} on {}{}: {} tiles at {} GHz. All cycles and times are simulated.\n\nMemory\n",
                    printable(report.model), report.ipus.size() > 1 ? formatted("{} x ", report.ipus.size()) : "",
                    target.name, withCommas(std::ssize(report.tileBytes)), target.clockHz / 1e9);
  line("Fits", report.fits ? "yes" : "NO");
  line("Fullest tile", formatted("{} of {} bytes ({:.0f}%)", withCommas(report.maxTileBytes()),
                                 withCommas(target.tileBytes), percent(report.maxTileBytes(), target.tileBytes)));
  line("Mean tile", withCommas(static_cast<int64_t>(report.meanTileBytes())) + " bytes");
  line("Code and stacks", withCommas(report.codeBytes) + " bytes of each tile");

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
  for (const std::string& warning : report.warnings) text += formatted("\nWarning: {}.\n", printable(warning));
  return text;
}

}  // namespace poprt::report
