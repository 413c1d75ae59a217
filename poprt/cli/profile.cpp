#include "poprt/cli/profile.hpp"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "runtime/base/text.hpp"

namespace poprt::cli {
namespace {

using Step = cpu::Profiler::Step;
using Json = nlohmann::ordered_json;

double secondsOf(const Step* step) { return std::chrono::duration<double>(step->end - step->start).count(); }

}  // namespace

Profile::Profile(std::vector<Step> runs, double peakFlops) : runs_(std::move(runs)), peakFlops_(peakFlops) {
  std::map<std::size_t, std::vector<const Step*>> runsOfStep;
  for (const Step& run : runs_) runsOfStep[run.index].push_back(&run);
  for (auto& [index, own] : runsOfStep) {
    std::ranges::sort(own, {}, secondsOf);
    const Step* median = own[own.size() / 2];
    rows_.push_back({median, secondsOf(median), median->flops / std::max(secondsOf(median), 1e-9) / peakFlops});
    seconds_ += secondsOf(median);
    flops_ += median->flops;
  }
}

void Profile::printTable(std::ostream& out) const {
  out << formatted("\nWall-clock median of each step. The measured peak is {:.0f} GFLOP/s.\n", peakFlops_ / 1e9)
      << "        ms  Of all  Of peak  Step\n";
  const auto print = [&](double seconds, double ofPeak, const std::string& what) {
    const std::string share = ofPeak > 0 ? formatted("{:.0f}%", 100 * ofPeak) : "";
    out << printable(formatted("{:10.4f}  {:5.1f}%  {:>7}  {}", 1000 * seconds, 100 * seconds / seconds_, share, what))
        << '\n';
  };
  for (const auto& [step, seconds, ofPeak] : rows_)
    print(seconds, ofPeak, formatted("{:<44}  {}", step->description, step->name));
  if (!rows_.empty()) print(seconds_, flops_ / seconds_ / peakFlops_, "All");
}

Json Profile::toJson() const {
  Json steps = Json::array();
  for (const auto& [step, seconds, ofPeak] : rows_) {
    steps.push_back({{"name", step->name},
                     {"description", step->description},
                     {"ms", 1000 * seconds},
                     {"flops", step->flops},
                     {"share_of_peak", ofPeak}});
  }
  return {{"peak_gflops", peakFlops_ / 1e9}, {"steps", std::move(steps)}};
}

void Profile::writeTrace(std::ostream& out) const {
  Json events = Json::array();
  for (const Step& run : runs_) {
    const double start = std::chrono::duration<double, std::micro>(run.start - runs_.front().start).count();
    events.push_back({{"name", run.name},
                      {"cat", "wall-clock"},
                      {"ph", "X"},
                      {"ts", start},
                      {"dur", 1e6 * secondsOf(&run)},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", {{"step", run.description}}}});
  }
  out << Json{{"traceEvents", std::move(events)}}.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace poprt::cli
