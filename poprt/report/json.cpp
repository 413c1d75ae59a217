#include <nlohmann/json.hpp>

#include "poprt/report/tuning.hpp"

namespace poprt::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kPage =
#include "poprt/report/page.inc"
    ;

Json describe(const StepReport& step) {
  return {{"name", step.name},
          {"primitive", step.primitive},
          {"method", step.method},
          {"result", step.result},
          {"ipu", step.ipu},
          {"stage", step.stage},
          {"tiles", step.tiles},
          {"passes", step.passes},
          {"cycles", step.cycles.total()},
          {"compute_cycles", step.cycles.compute},
          {"exchange_cycles", step.cycles.exchange},
          {"sync_cycles", step.cycles.sync},
          {"scratch_bytes", step.scratchBytes},
          {"live_bytes",
           {{"constants", step.memory.constants},
            {"activations", step.memory.activations},
            {"temporaries", step.memory.temporaries}}}};
}

Json describe(const Report& report) {
  Json steps = Json::array();
  for (const StepReport& step : report.steps) steps.push_back(describe(step));
  Json fusedModels = Json::array();
  for (const auto& [cycles, time] : report.fusedModels)
    fusedModels.push_back({{"cycles", cycles.total()}, {"seconds_per_batch", time.total}});
  Json ipus = Json::array();
  for (const IpuReport& ipu : report.ipus) {
    ipus.push_back({{"max_tile_bytes", ipu.maxTileBytes},
                    {"code_bytes", ipu.codeBytes},
                    {"cycles", ipu.cycles},
                    {"link_bytes", ipu.linkBytes}});
  }
  Json stages = Json::array();
  for (const auto& [ipu, cycles] : report.stages) stages.push_back({{"ipu", ipu}, {"cycles", cycles}});
  const simulator::BatchTime& time = report.time;
  Json losses = Json::array();
  for (const auto& [cause, share, cure] : report.losses)
    losses.push_back({{"cause", cause}, {"share", share}, {"cure", cure}});
  Json fitted;
  for (const auto& [name, member] : simulator::kFittedNames) fitted[name] = report.fitted.*member;
  const auto bytes = [](double number) { return static_cast<int64_t>(number); };
  return {{"model", report.model},
          {"target", report.target->name},
          {"clock_hz", static_cast<int64_t>(report.target->clockHz)},
          {"cycles", report.cycles.total()},
          {"compute_cycles", report.cycles.compute},
          {"exchange_cycles", report.cycles.exchange},
          {"sync_cycles", report.cycles.sync},
          {"seconds_per_batch", time.total},
          {"latency_seconds", time.latency},
          {"batch_size", report.batchSize ? Json(*report.batchSize) : Json()},
          {"samples_per_second", report.batchSize ? Json(report.samplesPerSecond()) : Json()},
          {"losses", losses},
          {"unchecked", {{"share", report.unchecked.share}, {"operations", report.unchecked.operations}}},
          {"fitted_constants", fitted},
          {"host_seconds",
           {{"input", time.input}, {"output", time.output}, {"staging", time.staging}, {"launch", time.launch}}},
          {"fused_models", fusedModels},
          {"ipus", ipus},
          {"stages", stages},
          {"io_tiles", report.ioTiles},
          {"fits", report.fits},
          {"fits_with_poplar", report.fitsWithPoplar()},
          {"poplar_margin", report.margin()},
          {"poplar_cure", report.memoryCure},
          {"poplar_tile_bytes",
           {{"max", bytes(report.poplar.total())},
            {"code", bytes(report.poplar.code)},
            {"constants", bytes(report.poplar.constants)},
            {"activations", bytes(report.poplar.activations)},
            {"temporaries", bytes(report.poplar.temporaries)},
            {"imbalance", bytes(report.poplar.imbalance)}}},
          {"warnings", report.warnings},
          {"tile_bytes",
           {{"capacity", report.target->tileBytes},
            {"max", report.maxTileBytes()},
            {"mean", report.meanTileBytes()},
            {"code", report.codeBytes},
            {"by_tile", report.tileBytes}}},
          {"steps", steps}};
}

Json describe(const Trial& trial) {
  const auto& [settings, report, command] = trial;
  return {{"batch_size", report.batchSize ? Json(*report.batchSize) : Json()},
          {"precision", settings.precision},
          {"num_ipus", settings.ipus},
          {"compiler_options", settings.options},
          {"samples_per_second", report.batchSize ? Json(report.samplesPerSecond()) : Json()},
          {"seconds_per_batch", report.time.total},
          {"latency_seconds", report.time.latency},
          {"fits_with_poplar", report.fitsWithPoplar()},
          {"poplar_margin", report.margin()},
          {"command", command}};
}

Json describe(const Tuning& tuning) {
  Json picks = Json::array();
  for (const std::size_t pick : tuning.picks) picks.push_back(describe(tuning.trials[pick]));
  Json trials = Json::array();
  for (const Trial& trial : tuning.trials) trials.push_back(describe(trial));
  const Report& best = tuning.trials[tuning.picks.front()].report;
  return {{"model", best.model},
          {"target", best.target->name},
          {"max_latency_seconds", tuning.maxLatencySeconds ? Json(*tuning.maxLatencySeconds) : Json()},
          {"best", picks.front()},
          {"picks", picks},
          {"warnings", best.warnings},
          {"trials", trials}};
}

/// A name need not be valid UTF-8, but JSON must be.
std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', false, Json::error_handler_t::replace); }

/// The page's script draws everything from the JSON. Without a '<', no name in it can end its element.
std::string pageOf(const Json& json) {
  std::string data;
  for (const char character : dump(json, -1))
    data += character == '<' ? std::string("\\u003c") : std::string(1, character);
  constexpr std::string_view kPlaceholder = "REPORT_JSON";
  return std::string(kPage).replace(kPage.find(kPlaceholder), kPlaceholder.size(), data);
}

}  // namespace

std::string toJson(const Report& report) { return dump(describe(report), 2) + '\n'; }
std::string toJson(const Tuning& tuning) { return dump(describe(tuning), 2) + '\n'; }

std::string toHtml(const Report& report) { return pageOf(describe(report)); }

std::string toHtml(const Tuning& tuning) {
  Json json = describe(tuning.trials[tuning.picks.front()].report);
  json["tuning"] = describe(tuning);
  return pageOf(json);
}

}  // namespace poprt::report
