#include "poprt/server/models/sequence_inputs.hpp"

#include <algorithm>

#include "poprt/runtime/detail/signature.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::server {
namespace {

using Signal = inference::ModelConfig::Control;
using runtime::detail::mayAgree;

popef::TensorInfo typeOfInput(const std::string& name, const std::vector<popef::ValueInfo>& inputs) {
  const auto input = std::ranges::find(inputs, name, &popef::ValueInfo::name);
  if (input == inputs.end() || input->hasParts())
    fail("sequence_batching names '{}', but no input of numbers has that name", name);
  return {input->dataType, input->shape.value_or(Shape())};
}

TensorBuilder::Element valueOf(const Signal& signal, const InferRequest& request) {
  if (signal.kind() == Signal::CONTROL_SEQUENCE_CORRID) {
    const std::optional<uint64_t> id = parseNumber<uint64_t>(request.sequenceId);
    if (!id) fail("sequence_id must be a number");
    return *id;
  }
  const bool isOn = signal.kind() == Signal::CONTROL_SEQUENCE_START
                        ? request.startsSequence
                        : signal.kind() == Signal::CONTROL_SEQUENCE_READY || request.endsSequence;
  const int index = isOn ? 1 : 0;
  if (signal.int32_false_true_size() == 2) return int64_t{signal.int32_false_true(index)};
  if (signal.fp32_false_true_size() == 2) return double{signal.fp32_false_true(index)};
  if (signal.bool_false_true_size() == 2) return signal.bool_false_true(index);
  fail("its control needs a value for false and one for true");
}

}  // namespace

SequenceInputs::SequenceInputs(const inference::ModelConfig& config, const std::vector<popef::ValueInfo>& inputs)
    : maxRows_(config.max_batch_size()) {
  bool resetsItself = false;
  for (const auto& input : config.sequence_batching().control_input()) {
    if (input.control_size() != 1) fail("control_input '{}' must have one control", input.name());
    const popef::TensorInfo declared = typeOfInput(input.name(), inputs);
    controls_[input.name()] = {{declared.dataType(), Shape(declared.shape().size(), 1)}, input.control(0)};
    resetsItself = resetsItself || input.control(0).kind() == Signal::CONTROL_SEQUENCE_START;
  }
  controlsOf({.sequenceId = "1"});  // So that a setting that does not suit its input fails now.

  for (const auto& state : config.sequence_batching().state()) {
    const popef::TensorInfo model = typeOfInput(state.input_name(), inputs);
    const auto shapeOf = [&](const auto& dims, int64_t rows) {
      Shape shape = dims.empty() ? model.shape() : Shape(dims.begin(), dims.end());
      if (shape.size() + 1 == model.shape().size() && maxRows_ > 0) shape.insert(shape.begin(), rows);
      if (!mayAgree(shape, model.shape()))
        fail("state '{}' is {} in the configuration, but {} in the model", state.input_name(), program::toString(shape),
             program::toString(model.shape()));
      return shape;
    };
    Shape initial = shapeOf(state.initial_state().empty() ? state.dims() : state.initial_state(0).dims(), 1);
    // A model that is told of each start does not read its first state, so any size will do.
    if (resetsItself) std::ranges::replace(initial, -1, 1);
    states_[state.input_name()] = {{model.dataType(), shapeOf(state.dims(), -1)}, initial};
    ties_.push_back({state.output_name(), state.input_name()});
  }
}

std::vector<std::string> SequenceInputs::names() const {
  std::vector<std::string> names;
  names.reserve(states_.size() + controls_.size());
  for (const auto& [name, state] : states_) names.push_back(name);
  for (const auto& [name, control] : controls_) names.push_back(name);
  return names;
}

runtime::OutputTensors SequenceInputs::initialStateOf(const InferRequest& request) const {
  runtime::OutputTensors tensors;
  for (const NamedTensor& input : request.inputs) {
    if (!isState(input.name)) continue;
    const popef::TensorInfo given = infoOf(input.tensor);
    const popef::TensorInfo& declared = states_.at(input.name).declared;
    if (!request.startsSequence || given.dataType() != declared.dataType() ||
        !mayAgree(given.shape(), declared.shape()))
      fail("input '{}' is state: it may come only with sequence_start, as {}", input.name, toString(declared));
    if (maxRows_ > 0 && !given.shape().empty() && given.shape().front() > maxRows_)
      fail("state '{}' has more rows than max_batch_size", input.name);
    if (!tensors.emplace(input.name, std::get<runtime::HostTensor>(input.tensor)).second)
      fail("input '{}' is given twice", input.name);
  }
  for (const auto& [name, state] : states_) {
    if (!request.startsSequence || tensors.contains(name)) continue;
    if (std::ranges::count(state.initial, -1) > 0)
      fail("state '{}' has open axes, so send its first value with sequence_start, or give its dims in config.pbtxt",
           name);
    const popef::TensorInfo info(state.declared.dataType(), state.initial);
    tensors[name] = {info, runtime::TensorMemory(info.sizeInBytes())};
  }
  return tensors;
}

runtime::OutputTensors SequenceInputs::controlsOf(const InferRequest& request) const {
  runtime::OutputTensors tensors;
  for (const auto& [name, control] : controls_) {
    TensorBuilder builder(control.info, 1);
    withContext([&] { return "control_input " + inQuotes(name); },
                [&] { builder.add(valueOf(control.setting, request)); });
    tensors[name] = std::get<runtime::HostTensor>(std::move(builder).finish());
  }
  return tensors;
}

}  // namespace poprt::server
