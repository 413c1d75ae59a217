#include "poprt/compiler/onnx/conversion.hpp"

#include <algorithm>
#include <climits>

#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/compiler/onnx/node_order.hpp"
#include "poprt/compiler/onnx/tensor_reader.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

constexpr std::string_view kSettingPrefix = "poprt.";
constexpr std::string_view kRangePrefix = "fp8_input_range.";
constexpr std::string_view kShapePrefix = "input_shape.";

using Settings = std::map<std::string, std::string>;

Settings settingsIn(const CompilerOptions& options) {
  Settings settings = {{"precision", options.precision},
                       {"fp16_skip_op_types", join(options.fp16SkipOpTypes, "\n")},
                       {"fp8_skip_op_names", join(options.fp8SkipOpNames, "\n")},
                       {"pack_max_valid_num", options.pack ? std::to_string(options.packMaxValidNum) : ""},
                       {"pack_mask_input", options.packMaskInput}};
  for (const auto& [node, range] : options.fp8InputRanges)
    settings[std::string(kRangePrefix) + node] = formatted("{}", range);
  std::erase_if(settings, [](const auto& setting) { return setting.second.empty(); });
  return settings;
}

template <typename T>
T numberInSetting(std::string_view text) {
  const std::optional<T> number = parseNumber<T>(text);
  if (!number) fail("'{}' is not a number", printable(text));
  return *number;
}

void takeSetting(const std::string& key, const std::string& value, CompilerOptions& options) {
  const auto takeList = [&](std::vector<std::string>& list) {
    const std::vector<std::string_view> items = split(value, '\n');
    if (list.empty()) list = {items.begin(), items.end()};
  };
  if (key == "precision") {
    if (options.precision == CompilerOptions().precision) options.precision = value;
  } else if (key == "fp16_skip_op_types") {
    takeList(options.fp16SkipOpTypes);
  } else if (key == "fp8_skip_op_names") {
    takeList(options.fp8SkipOpNames);
  } else if (key == "pack_max_valid_num") {
    options.pack = true;
    if (options.packMaxValidNum == 0) options.packMaxValidNum = numberInSetting<int64_t>(value);
  } else if (key == "pack_mask_input") {
    if (options.packMaskInput.empty()) options.packMaskInput = value;
  } else if (key.starts_with(kRangePrefix)) {
    options.fp8InputRanges.try_emplace(key.substr(kRangePrefix.size()), numberInSetting<double>(value));
  } else if (key.starts_with(kShapePrefix)) {
    Shape shape;
    std::ranges::transform(split(value, ','), std::back_inserter(shape), numberInSetting<int64_t>);
    options.inputShapes.try_emplace(key.substr(kShapePrefix.size()), shape);
  } else {
    fail("it is not a setting that this release knows");
  }
}

/// The converted model may be saved anywhere, so it cannot refer to files beside the original.
// NOLINTNEXTLINE(misc-no-recursion): Protobuf bounds the nesting.
void embedExternalData(::onnx::GraphProto& graph, TensorReader& tensors) {
  const auto embed = [&](::onnx::TensorProto& tensor) {
    if (tensor.data_location() != ::onnx::TensorProto::EXTERNAL) return;
    tensor.set_raw_data(tensors.externalDataOf(tensor).read().text());
    tensor.clear_external_data();
    tensor.clear_data_location();
  };
  std::ranges::for_each(*graph.mutable_initializer(), embed);
  for (::onnx::NodeProto& node : *graph.mutable_node()) {
    for (::onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) embed(*attribute.mutable_t());
      if (attribute.has_g()) embedExternalData(*attribute.mutable_g(), tensors);
    }
  }
}

void declareTensor(const popef::ValueInfo& value, ::onnx::ValueInfoProto& declared) {
  if (value.kind != popef::ValueInfo::Kind::TENSOR || value.isOptional || !value.shape) return;
  ::onnx::TypeProto::Tensor& type = *declared.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(value.dataType));
  type.mutable_shape()->clear_dim();
  for (auto name = value.axisNames.begin(); const int64_t size : *value.shape) {
    ::onnx::TensorShapeProto::Dimension& dimension = *type.mutable_shape()->add_dim();
    if (size >= 0) dimension.set_dim_value(size);
    if (!name++->empty()) dimension.set_dim_param(name[-1]);
  }
}

void declareValues(const popef::ModelDescription& description, ::onnx::GraphProto& graph) {
  for (::onnx::ValueInfoProto& input : *graph.mutable_input()) {
    const auto value = std::ranges::find(description.inputs, input.name(), &popef::ValueInfo::name);
    if (value != description.inputs.end()) declareTensor(*value, input);
  }
  const auto original = std::exchange(*graph.mutable_output(), {});
  for (const popef::ValueInfo& value : description.outputs) {
    const auto declared = std::ranges::find(original, value.name, &::onnx::ValueInfoProto::name);
    ::onnx::ValueInfoProto& output = *graph.add_output() =
        declared != original.end() ? *declared : ::onnx::ValueInfoProto();
    output.set_name(value.name);
    declareTensor(value, output);
  }
}

}  // namespace

std::string convertModel(const std::string& model, const std::vector<std::string>& outputs,
                         const CompilerOptions& options) {
  const popef::ModelDescription description = importModel(model, outputs, options, OpenAxes::kSharedByName).description;
  OnnxFile file = OnnxFile::read(model);
  ::onnx::GraphProto& graph = *file.proto.mutable_graph();
  for (int index = 0; index < graph.initializer_size(); ++index) {
    if (const auto& raw = file.rawData[index]) graph.mutable_initializer(index)->set_raw_data(raw->read().text());
  }
  TensorReader tensors(file);
  embedExternalData(graph, tensors);

  Settings settings = settingsIn(options);
  if (!options.pack) declareValues(description, graph);
  // Packing finds the tokens by the axes that are open, so those stay as they are.
  for (const popef::ValueInfo& input : description.inputs) {
    if (options.pack)
      settings[std::string(kShapePrefix) + input.name] =
          join(input.shape.value_or(Shape()), ",", [](int64_t size) { return std::to_string(size); });
  }
  for (auto& property : std::exchange(*file.proto.mutable_metadata_props(), {})) {
    if (!property.key().starts_with(kSettingPrefix)) *file.proto.add_metadata_props() = std::move(property);
  }
  for (const auto& [key, value] : settings) {
    ::onnx::StringStringEntryProto& property = *file.proto.add_metadata_props();
    property.set_key(std::string(kSettingPrefix) + key);
    property.set_value(value);
  }
  if (file.proto.ByteSizeLong() > INT_MAX)
    fail("the model is past the 2 GB that one ONNX file holds; compile the original");
  return file.proto.SerializeAsString();
}

void takeConversionSettings(const std::string& model, CompilerOptions& options) {
  for (const auto& [key, value] : OnnxFile::propertiesOf(model)) {
    if (!key.starts_with(kSettingPrefix)) continue;
    withContext([&] { return "the model's metadata " + inQuotes(printable(key)); },
                [&] { takeSetting(key.substr(kSettingPrefix.size()), value, options); });
  }
}

}  // namespace poprt::compiler::onnx
