#include <nlohmann/json.hpp>

#include "poprt/report/report.hpp"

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

std::string dump(const Report& report, int indent) {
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
  const Json json = {
      {"model", report.model},
      {"target", report.target->name},
      {"clock_hz", static_cast<int64_t>(report.target->clockHz)},
      {"cycles", report.cycles.total()},
      {"compute_cycles", report.cycles.compute},
      {"exchange_cycles", report.cycles.exchange},
      {"sync_cycles", report.cycles.sync},
      {"seconds_per_batch", time.total},
      {"host_seconds",
       {{"input", time.input}, {"output", time.output}, {"staging", time.staging}, {"launch", time.launch}}},
      {"fused_models", fusedModels},
      {"ipus", ipus},
      {"stages", stages},
      {"io_tiles", report.ioTiles},
      {"fits", report.fits},
      {"warnings", report.warnings},
      {"tile_bytes",
       {{"capacity", report.target->tileBytes},
        {"max", report.maxTileBytes()},
        {"mean", report.meanTileBytes()},
        {"code", report.codeBytes},
        {"by_tile", report.tileBytes}}},
      {"steps", steps}};
  // A name need not be valid UTF-8, but JSON must be.
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string toJson(const Report& report) { return dump(report, 2) + '\n'; }

std::string toHtml(const Report& report) {
  // The page's script draws everything from the JSON. Without a '<', no name in it can end its element.
  std::string data;
  for (const char character : dump(report, -1))
    data += character == '<' ? std::string("\\u003c") : std::string(1, character);
  constexpr std::string_view kPlaceholder = "REPORT_JSON";
  return std::string(kPage).replace(kPage.find(kPlaceholder), kPlaceholder.size(), data);
}

}  // namespace poprt::report
