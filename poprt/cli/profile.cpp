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
    rows_.push_back(
        {median, secondsOf(median), median->flops / std::max(secondsOf(median), 1e-9) / peakFlops, std::ssize(own)});
    seconds_ += secondsOf(median);
    flops_ += median->flops;
  }
  if (!rows_.empty()) addUpKinds();
}

void Profile::addUpKinds() {
  const int64_t requests = std::ranges::min(rows_, {}, &Row::runs).runs;  // A step outside all loops runs once in each.
  for (const Row& row : rows_) {
    const std::string name = row.step->description.substr(0, row.step->description.find(' '));
    auto kind = std::ranges::find(kinds_, name, &Kind::name);
    if (kind == kinds_.end()) kind = kinds_.insert(kind, {name});
    const int64_t calls = row.runs / requests;
    kind->calls += calls;
    kind->seconds += row.seconds * static_cast<double>(calls);
  }
  std::ranges::stable_sort(kinds_, std::greater(), &Kind::seconds);
}

void Profile::printTable(std::ostream& out) const {
  out << formatted("\nWall-clock median of each step. The measured peak is {:.0f} GFLOP/s.\n", peakFlops_ / 1e9)
      << "        ms  Of all  Of peak  Step\n";
  const auto print = [&](double seconds, double ofPeak, const std::string& what) {
    const std::string share = ofPeak > 0 ? formatted("{:.0f}%", 100 * ofPeak) : "";
    out << printable(formatted("{:10.4f}  {:5.1f}%  {:>7}  {}", 1000 * seconds, 100 * seconds / seconds_, share, what))
        << '\n';
  };
  for (const auto& [step, seconds, ofPeak, runs] : rows_)
    print(seconds, ofPeak, formatted("{:<44}  {}", step->description, step->name));
  if (!rows_.empty()) print(seconds_, flops_ / seconds_ / peakFlops_, "All");
  out << "\n        ms    Calls  Kind of step, over a whole request\n";
  for (const auto& [name, calls, seconds] : kinds_)
    out << formatted("{:10.4f}  {:7}  {}\n", 1000 * seconds, calls, name);
}

Json Profile::toJson() const {
  Json steps = Json::array();
  for (const auto& [step, seconds, ofPeak, runs] : rows_) {
    steps.push_back({{"name", step->name},
                     {"description", step->description},
                     {"ms", 1000 * seconds},
                     {"flops", step->flops},
                     {"share_of_peak", ofPeak}});
  }
  Json kinds = Json::array();
  for (const auto& [name, calls, seconds] : kinds_)
    kinds.push_back({{"kind", name}, {"calls", calls}, {"ms", 1000 * seconds}});
  return {{"peak_gflops", peakFlops_ / 1e9}, {"steps", std::move(steps)}, {"kinds", std::move(kinds)}};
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
