#include "examples/http_service/protocol.hpp"

#include <algorithm>
#include <cstring>
#include <format>
#include <map>

namespace kserve {
namespace {

using nlohmann::json;
using popef::DataType;
using poprt::runtime::DataDesc;

constexpr int64_t kMaxRows = 65536;
constexpr int kMaxJsonDepth = 32;

/// How one element type travels.
struct Codec {
  const char* name;
  void (*read)(const json& number, std::string& bytes);
  json (*write)(const std::string& bytes);
};

template <typename Stored, typename Number = Stored>
Codec codec(const char* name) {
  const auto read = [](const json& number, std::string& bytes) {
    const auto value = static_cast<Stored>(number.get<Number>());
    if (!std::is_floating_point_v<Number> && json(static_cast<Number>(value)).dump() != number.dump()) {
      throw BadRequest(number.dump() + " is not a value of the tensor's type");
    }
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  };
  const auto write = [](const std::string& bytes) {
    json numbers = json::array();
    for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(Stored)) {
      Stored value{};
      std::memcpy(&value, &bytes[offset], sizeof(value));
      numbers.push_back(static_cast<Number>(value));
    }
    return numbers;
  };
  return {name, read, write};
}

Codec codecOf(DataType type) {
  switch (type) {
    case DataType::BOOL: return codec<bool>("BOOL");
    case DataType::U8: return codec<uint8_t>("UINT8");
    case DataType::U16: return codec<uint16_t>("UINT16");
    case DataType::U32: return codec<uint32_t>("UINT32");
    case DataType::U64: return codec<uint64_t>("UINT64");
    case DataType::S8: return codec<int8_t>("INT8");
    case DataType::S16: return codec<int16_t>("INT16");
    case DataType::S32: return codec<int32_t>("INT32");
    case DataType::S64: return codec<int64_t>("INT64");
    case DataType::F16: return codec<_Float16, float>("FP16");
    case DataType::F32: return codec<float>("FP32");
    case DataType::F64: return codec<double>("FP64");
    default: throw std::runtime_error("the protocol has no type " + toString(type));
  }
}

/// The elements may be flat or nested.
// NOLINTNEXTLINE(misc-no-recursion): to kMaxJsonDepth.
void readElements(const json& data, const Codec& codec, std::string& bytes) {
  if (!data.is_array()) return codec.read(data, bytes);
  for (const json& item : data) readElements(item, codec, bytes);
}

json parse(std::string_view text) {
  return json::parse(text, [](int depth, json::parse_event_t, json&) {
    if (depth > kMaxJsonDepth) throw BadRequest("the JSON is nested too deeply");
    return true;
  });
}

template <typename T>
std::optional<T> parameter(const json& owner, const char* name) {
  const json parameters = owner.value("parameters", json::object());
  return parameters.contains(name) ? std::optional(parameters[name].get<T>()) : std::nullopt;
}

const DataDesc& find(const std::vector<DataDesc>& descs, const json& tensor) {
  const auto found = std::ranges::find(descs, tensor.at("name").get<std::string>(), &DataDesc::name);
  if (found == descs.end()) throw BadRequest("the model has no tensor " + dump(tensor["name"]));
  return *found;
}

/// Takes what it uses from the front of `binary`.
std::string readData(const json& tensor, const Codec& codec, std::string_view& binary) {
  std::string bytes;
  if (const auto size = parameter<std::size_t>(tensor, "binary_data_size")) {
    bytes = binary.substr(0, *size);
    binary.remove_prefix(bytes.size());
  } else {
    readElements(tensor.at("data"), codec, bytes);
  }
  return bytes;
}

}  // namespace

Model::Model(std::string name, poprt::runtime::BaseRunner& runner, bool batches)
    : name_(std::move(name)),
      runner_(runner),
      batches_(batches),
      inputs_(runner.getExecuteInputs()),
      outputs_(runner.getExecuteOutputs()) {
  for (const DataDesc& desc : inputs_) {
    if (!desc.axisNames.empty())
      throw std::runtime_error(
          std::format("input '{}' has open axes; fix them with --input_shape when compiling", desc.name));
  }
}

std::vector<int64_t> Model::shapeOf(const DataDesc& desc, int64_t rows) const {
  std::vector<int64_t> shape = desc.shape;
  if (batches_) shape[0] = rows;
  return shape;
}

int64_t Model::bytesOf(const DataDesc& desc, int64_t rows) const {
  return popef::TensorInfo(desc.dataType, shapeOf(desc, rows)).sizeInBytes();
}

json Model::metadata() const {
  const auto describe = [&](const std::vector<DataDesc>& descs) {
    json list = json::array();
    for (const DataDesc& desc : descs)
      list.push_back({{"name", desc.name}, {"datatype", codecOf(desc.dataType).name}, {"shape", shapeOf(desc, -1)}});
    return list;
  };
  return {{"name", name_},
          {"versions", {"1"}},
          {"platform", "poprt_popef"},
          {"inputs", describe(inputs_)},
          {"outputs", describe(outputs_)}};
}

Body Model::infer(std::string_view text, std::string_view binary) const {
  const json request = parse(text);
  std::map<std::string, std::string> inputData;
  poprt::runtime::InputMemoryView inputs;
  int64_t rows = 1;
  for (const json& tensor : request.at("inputs")) {
    const DataDesc& desc = find(inputs_, tensor);
    const Codec codec = codecOf(desc.dataType);
    const auto shape = tensor.at("shape").get<std::vector<int64_t>>();
    if (inputs.empty() && !shape.empty()) rows = std::clamp<int64_t>(shape[0], 1, kMaxRows);
    if (tensor.at("datatype") != codec.name || shape != shapeOf(desc, rows) || inputs.contains(desc.name)) {
      throw BadRequest(
          std::format("input '{}' must be given once, as {} {}", desc.name, codec.name, dump(shapeOf(desc, rows))));
    }
    const std::string& bytes = inputData[desc.name] = readData(tensor, codec, binary);
    if (std::ssize(bytes) != bytesOf(desc, rows))
      throw BadRequest(std::format("the data of input '{}' does not fit its shape", desc.name));
    inputs[desc.name] = {bytes.data(), bytes.size()};
  }

  std::map<std::string, std::string> outputData;
  poprt::runtime::OutputMemoryView outputs;
  json wanted = request.value("outputs", json::array());
  const bool wantsAll = wanted.empty();
  for (const DataDesc& desc : outputs_) {
    std::string& bytes = outputData[desc.name] = std::string(bytesOf(desc, rows), '\0');
    outputs[desc.name] = {bytes.data(), bytes.size()};
    if (wantsAll) wanted.push_back({{"name", desc.name}});
  }
  runner_.execute(inputs, outputs);

  json response = {{"model_name", name_}, {"model_version", "1"}};
  if (request.contains("id")) response["id"] = request["id"];
  std::optional<std::string> appended;
  for (const json& tensor : wanted) {
    const DataDesc& desc = find(outputs_, tensor);
    const auto data = outputData.extract(desc.name);
    if (!data) throw BadRequest(std::format("output '{}' is asked for twice", desc.name));
    json& output = response["outputs"].emplace_back(
        json{{"name", desc.name}, {"datatype", codecOf(desc.dataType).name}, {"shape", shapeOf(desc, rows)}});
    if (parameter<bool>(tensor, "binary_data")
            .value_or(parameter<bool>(request, "binary_data_output").value_or(false))) {
      output["parameters"]["binary_data_size"] = data.mapped().size();
      appended = std::move(appended).value_or("") + data.mapped();
    } else {
      output["data"] = codecOf(desc.dataType).write(data.mapped());
    }
  }
  const std::string header = dump(response);
  return {header + appended.value_or(""), appended ? std::optional(header.size()) : std::nullopt};
}

}  // namespace kserve
