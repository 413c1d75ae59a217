#include "poprt/server/models/model_interface.hpp"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "poprt/runtime/detail/signature.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::server {
namespace {

using popef::ValueInfo;
using runtime::detail::mayAgree;

inference::DataType configTypeOf(popef::DataType type) {
  inference::DataType result{};
  // Only BYTES has another name.
  return DataType_Parse(formatted("TYPE_{}", *protocolNameOf(type)), &result) ? result : inference::TYPE_STRING;
}

/// Gives a tensor of the pattern `from` the pattern `to`. The open sizes carry over in order.
void reshape(runtime::AnyTensor& tensor, const Shape& from, Shape to) {
  const Shape shape = infoOf(tensor).shape();
  if (!mayAgree(shape, from))
    fail("it is {}, but the configuration says {}", program::toString(shape), program::toString(from));
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == -1) *std::ranges::find(to, -1) = shape[axis];
  }
  if (auto* numbers = std::get_if<runtime::HostTensor>(&tensor)) return numbers->info.setShape(to);
  std::get<runtime::HostStrings>(tensor).shape = to;
}

bool canReshape(const Shape& from, const Shape& to) {
  const auto fixedCount = [](Shape shape) {
    std::erase(shape, -1);
    program::checkShape(shape);
    return program::product(shape);
  };
  return fixedCount(from) == fixedCount(to) && std::ranges::count(from, -1) == std::ranges::count(to, -1);
}

runtime::AnyTensor asTensor(runtime::HostValue value) {
  if (auto* map = std::get_if<runtime::HostMap>(&value)) return std::move(map->values);
  if (auto* strings = std::get_if<runtime::HostStrings>(&value)) return std::move(*strings);
  return std::get<runtime::HostTensor>(value);
}

}  // namespace

ModelInterface::Ports::Ports(const char* role, const std::vector<ValueInfo>& values) : role_(role) {
  for (const ValueInfo& value : values) {
    // A classifier's ZipMap only puts labels on a matrix of scores, so clients get that matrix.
    const bool isZipMap = value.kind == ValueInfo::Kind::SEQUENCE_OF_MAPS && std::string_view(role) == "output";
    if ((value.kind != ValueInfo::Kind::TENSOR && !isZipMap) || value.isOptional || !protocolNameOf(value.dataType))
      fail("{} '{}' is a {}, which the protocol cannot carry", role, value.name, typeNameOf(value));
    push_back({value, isZipMap ? Shape{-1, -1} : value.shape.value_or(Shape())});
  }
  index();
}

void ModelInterface::Ports::index() {
  positions_.clear();
  for (std::size_t position = 0; const Port& port : *this) positions_[port.value.name] = position++;
}

std::size_t ModelInterface::Ports::positionOf(const std::string& name) const {
  const auto found = positions_.find(name);
  if (found != positions_.end()) return found->second;
  fail("unknown {} '{}'; the model has {}", role_, name,
       join(*this, ", ", [](const Port& port) { return inQuotes(port.value.name); }));
}

void ModelInterface::Ports::remove(const std::string& name) {
  erase(begin() + positionOf(name));
  index();
}

/// Applies the settings to the ports, and then writes every port into the settings.
void ModelInterface::configure(Ports& ports, auto& settings) const {
  const int batchAxes = config_.max_batch_size() > 0 ? 1 : 0;
  for (const Port& port : ports) {
    if (std::ssize(port.shape) < batchAxes) fail("max_batch_size is above 0, but '{}' has no axes", port.value.name);
  }
  for (const auto& setting : settings) {
    Port& port = ports[ports.positionOf(setting.name())];
    if (setting.data_type() != inference::TYPE_INVALID && setting.data_type() != configTypeOf(port.value.dataType))
      fail("'{}' is {} in the configuration, but {} in the model", setting.name(), DataType_Name(setting.data_type()),
           DataType_Name(configTypeOf(port.value.dataType)));
    if (setting.dims().empty()) continue;
    const auto withBatchAxis = [&](const auto& sizes) {
      Shape shape(port.shape.begin(), port.shape.begin() + batchAxes);
      shape.insert(shape.end(), sizes.begin(), sizes.end());
      return shape;
    };
    const Shape outer = withBatchAxis(setting.dims());
    const Shape inner = setting.has_reshape() ? withBatchAxis(setting.reshape().shape()) : outer;
    if (!mayAgree(inner, port.shape))
      fail("'{}' is {} in the configuration, but {} in the model", setting.name(), program::toString(inner),
           program::toString(port.shape));
    if (!canReshape(outer, inner))
      fail("'{}' cannot be reshaped from {} to {}", setting.name(), program::toString(outer), program::toString(inner));
    port.shape = outer;
    port.inModel = inner;
  }
  settings.Clear();
  for (const Port& port : ports) {
    auto& setting = *settings.Add();
    setting.set_name(port.value.name);
    setting.set_data_type(configTypeOf(port.value.dataType));
    setting.mutable_dims()->Assign(port.shape.begin() + batchAxes, port.shape.end());
    if (port.inModel && port.inModel != port.shape)
      setting.mutable_reshape()->mutable_shape()->Assign(port.inModel->begin() + batchAxes, port.inModel->end());
  }
}

ModelInterface::ModelInterface(const popef::ModelDescription& model, inference::ModelConfig given)
    : inputs_("input", model.inputs),
      outputs_("output", model.outputs),
      config_(completed(std::move(given))),
      sequenceInputs_(config_, model.inputs) {
  hideState();
  configure(inputs_, *config_.mutable_input());
  configure(outputs_, *config_.mutable_output());
  for (const Port& port : inputs_) inputValues_.push_back(port.value);
}

inference::ModelConfig ModelInterface::completed(inference::ModelConfig config) const {
  // An input with an initializer has become a constant.
  google::protobuf::erase_if(*config.mutable_input(),
                             [&](const auto& setting) { return setting.optional() && !inputs_.has(setting.name()); });
  if (!config.has_max_batch_size()) config.set_max_batch_size(seemsBatched(config) ? INT32_MAX : 0);
  return config;
}

// As in Triton, a first axis that is open everywhere is the batch's, unless the configuration's own dims include it.
bool ModelInterface::seemsBatched(const inference::ModelConfig& config) const {
  const auto startsOpen = [](const Port& port) { return !port.shape.empty() && port.shape.front() == -1; };
  const auto spellsAllAxes = [](const Ports& ports, const auto& settings) {
    return std::ranges::any_of(settings, [&](const auto& setting) {
      const int axes = setting.has_reshape() ? setting.reshape().shape_size() : setting.dims_size();
      return axes == std::ssize(ports[ports.positionOf(setting.name())].shape);
    });
  };
  return !inputs_.empty() && std::ranges::all_of(inputs_, startsOpen) && std::ranges::all_of(outputs_, startsOpen) &&
         !spellsAllAxes(inputs_, config.input()) && !spellsAllAxes(outputs_, config.output());
}

// Clients see the output of a state if the configuration lists it, or if they would otherwise see nothing.
void ModelInterface::hideState() {
  for (const std::string& name : sequenceInputs_.names()) inputs_.remove(name);
  std::set<std::size_t, std::greater<>> hidden;
  for (const runtime::StateTie& tie : sequenceInputs_.ties()) hidden.insert(outputs_.positionOf(tie.output));
  if (hidden.size() == outputs_.size() && config_.output().empty()) return;
  for (const std::size_t position : hidden) {
    const std::string name = outputs_[position].value.name;
    if (std::ranges::count(config_.output(), name, &inference::ModelConfig::Output::name) == 0) outputs_.remove(name);
  }
}

void ModelInterface::describe(inference::ModelMetadataResponse& metadata) const {
  const auto add = [](const Port& port, inference::ModelMetadataResponse::Tensor& tensor) {
    tensor.set_name(port.value.name);
    tensor.set_datatype(*protocolNameOf(port.value.dataType));
    tensor.mutable_shape()->Assign(port.shape.begin(), port.shape.end());
  };
  for (const Port& port : inputs_) add(port, *metadata.add_inputs());
  for (const Port& port : outputs_) add(port, *metadata.add_outputs());
}

ModelInterface::Accepted ModelInterface::accept(const InferRequest& request) const {
  Accepted accepted{.initialState = sequenceInputs_.initialStateOf(request)};
  runtime::HostValues values;
  for (const auto& [name, given, isBinary] : request.inputs) {
    if (sequenceInputs_.isState(name)) continue;
    const popef::TensorInfo info = infoOf(given);
    const Port& port = inputs_[inputs_.positionOf(name)];
    if (info.dataType() != port.value.dataType || !mayAgree(info.shape(), port.shape))
      fail("input '{}' is {} {}, but the model takes {} {}", name, *protocolNameOf(info.dataType()),
           program::toString(info.shape()), *protocolNameOf(port.value.dataType), program::toString(port.shape));
    if (config_.max_batch_size() > 0) accepted.rows = info.shape().front();
    if (accepted.rows > std::max(1, config_.max_batch_size()))
      fail("input '{}' has {} rows, but max_batch_size is {}", name, accepted.rows, config_.max_batch_size());
    runtime::AnyTensor tensor = given;
    if (port.inModel) reshape(tensor, port.shape, *port.inModel);
    if (values.contains(name)) fail("input '{}' is given twice", name);
    std::visit([&](auto& each) { values[name] = std::move(each); }, tensor);
  }
  accepted.inputs = splitIntoParts(inputValues_, values);
  accepted.inputs.merge(sequenceInputs_.controlsOf(request));

  std::unordered_set<std::size_t> wanted;
  for (const InferRequest::Output& output : request.outputs) {
    if (!wanted.insert(outputs_.positionOf(output.name)).second) fail("output '{}' is asked for twice", output.name);
  }
  return accepted;
}

std::vector<NamedTensor> ModelInterface::present(const InferRequest& request,
                                                 const runtime::OutputTensors& outputs) const {
  std::vector<NamedTensor> tensors;
  const auto add = [&](const Port& port, std::optional<bool> isBinary) {
    tensors.push_back(
        {port.value.name, asTensor(joinParts(port.value, outputs)), isBinary.value_or(request.wantsBinaryOutputs)});
    if (port.inModel)
      withContext([&] { return "output " + inQuotes(port.value.name); },
                  [&] { reshape(tensors.back().tensor, *port.inModel, port.shape); });
  };
  for (const InferRequest::Output& output : request.outputs)
    add(outputs_[outputs_.positionOf(output.name)], output.isBinary);
  if (!request.outputs.empty()) return tensors;
  for (const Port& port : outputs_) add(port, std::nullopt);
  return tensors;
}

}  // namespace poprt::server
