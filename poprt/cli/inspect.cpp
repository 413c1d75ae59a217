#include <nlohmann/json.hpp>

#include "poprt/cli/commands.hpp"
#include "poprt/compiler/onnx/model_summary.hpp"
#include "poprt/executable.hpp"
#include "runtime/base/text.hpp"
#include "runtime/cpu/plan.hpp"
#include "runtime/device/linked_program.hpp"

namespace poprt::cli {
namespace {

using compiler::onnx::ModelSummary;
using Json = nlohmann::ordered_json;

Json listAnchors(const popef::Metadata& metadata, popef::TensorType direction, bool weights = false) {
  Json list = Json::array();
  for (const popef::Anchor& anchor : metadata.anchors()) {
    if (anchor.type() != direction || anchor.isWeight() != weights) continue;
    const popef::TensorInfo& info = anchor.tensorInfo();
    Json shape = info.shape();
    for (std::size_t axis = 0; axis < anchor.axisNames().size(); ++axis) {
      if (info.shape()[axis] < 0) shape[axis] = anchor.axisNames()[axis];
    }
    list.push_back({{"name", anchor.name()},
                    {"data_type", toString(info.dataType())},
                    {"shape", shape},
                    {"bytes", anchor.isOpen() ? Json() : Json(info.sizeInBytes())}});
  }
  return list;
}

Json summarize(const std::string& archive) {
  Executable executable(archive);
  const device::LinkedProgram linked = device::link(executable.getPopefModel());
  const popef::Model& model = *linked.model;
  device::verifyWeights(model);

  std::size_t weightBytes = 0;
  for (const popef::TensorReader& tensor : model.tensors) weightBytes += tensor.size();
  std::map<std::string, int> steps;
  for (const program::Step& step : linked.program.steps) ++steps[std::string(nameOf(step.primitive))];
  Json blobs = Json::array();
  for (const auto& [name, contents] : executable.getOpaqueBlobs()) {
    blobs.push_back({{"name", name}, {"bytes", contents.size()}});
  }
  Json pack;
  if (const auto& settings = model.metadata.pack()) {
    pack = {{"automatic", settings->automatic},
            {"rows", settings->rows},
            {"row_length", settings->rowLength},
            {"max_requests", settings->maxRequests},
            {"mask", settings->maskName}};
  }
  const int64_t ipuVersion = model.metadata.ipuVersion();
  return {{"name", model.name()},
          {"target", ipuVersion == 0 ? "cpu" : formatted("ipu{}", ipuVersion)},
          {"inputs", listAnchors(model.metadata, popef::TensorType::INPUT)},
          {"outputs", listAnchors(model.metadata, popef::TensorType::OUTPUT)},
          {"replaceable_weights", listAnchors(model.metadata, popef::TensorType::INPUT, true)},
          {"pack", pack},
          {"weight_bytes", weightBytes},
          {"activation_bytes", linked.program.isOpen() ? Json() : Json(cpu::arenaBytesOf(linked.program))},
          {"primitives", steps},
          {"opaque_blobs", blobs}};
}

void printText(const Json& summary, std::ostream& out) {
  const auto line = [&](std::string_view label, const std::string& text) {
    out << formatted("{:<13}{}\n", label, printable(text));
  };
  const auto textOf = [](const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); };
  const auto tensors = [&](std::string_view label, const Json& list) {
    for (const Json& tensor : list) {
      line(label, formatted("{}  {}[{}]", textOf(tensor["name"]), textOf(tensor["data_type"]),
                            join(tensor["shape"], ",", textOf)));
    }
  };
  line("Model", textOf(summary["name"]));
  line("Target", textOf(summary["target"]));
  if (!summary["pack"].is_null()) line("Pack", summary["pack"].dump(-1, ' ', false, Json::error_handler_t::replace));
  tensors("Input", summary["inputs"]);
  tensors("Output", summary["outputs"]);
  tensors("Replaceable", summary["replaceable_weights"]);
  line("Weights", textOf(summary["weight_bytes"]) + " bytes");
  if (!summary["activation_bytes"].is_null()) line("Activations", textOf(summary["activation_bytes"]) + " bytes");
  for (const auto& [name, count] : summary["primitives"].items()) line("Steps", textOf(count) + ' ' + name);
  for (const Json& blob : summary["opaque_blobs"]) {
    line("Opaque blob", formatted("{}  {} bytes", textOf(blob["name"]), textOf(blob["bytes"])));
  }
}

Json toJson(const std::vector<ModelSummary::Tensor>& tensors) {
  Json list = Json::array();
  for (const ModelSummary::Tensor& tensor : tensors) {
    Json shape = tensor.shape ? Json::array() : Json();
    for (const auto& [size, name] : tensor.shape.value_or(std::vector<compiler::onnx::DeclaredDimension>()))
      shape.push_back(size ? Json(*size) : name.empty() ? Json() : Json(name));
    list.push_back({{"name", tensor.name},
                    {"data_type", tensor.element ? Json(toString(*tensor.element)) : Json()},
                    {"shape", shape}});
  }
  return list;
}

Json toJson(const ModelSummary& model) {
  return {{"name", model.name},
          {"opsets", std::map(model.opsets.begin(), model.opsets.end())},
          {"inputs", toJson(model.inputs)},
          {"outputs", toJson(model.outputs)},
          {"operators", model.operators}};
}

/// A name need not be valid UTF-8, but JSON must be.
void printJson(const Json& summary, std::ostream& out) {
  out << summary.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace

void InspectCommand::run(std::ostream& out) const {
  if (!isOnnxFile(file)) return (json ? printJson : printText)(summarize(file), out);
  const ModelSummary model = compiler::onnx::summarizeModel(file);
  if (json) return printJson(toJson(model), out);
  out << toText(model);
}

}  // namespace poprt::cli
