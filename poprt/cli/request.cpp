#include "poprt/cli/request.hpp"

#include <algorithm>
#include <random>

#include "poprt/runtime/model_fusion_runner.hpp"
#include "poprt/runtime/pack_runner.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::cli {

namespace {

/// By the first file that tells, or else the longest.
int64_t lengthOf(const std::map<std::string, formats::Array>& arrays, const runtime::PackRunner& runner) {
  const std::vector<runtime::InputDesc> longest = runner.getRequestInputs(runner.getMaxLength());
  for (std::size_t index = 0; const runtime::InputDesc& shortest : runner.getRequestInputs(1)) {
    const auto given = arrays.find(shortest.name);
    if (longest[index++].sizeInBytes == shortest.sizeInBytes || given == arrays.end()) continue;
    return given->second.info.numElements() / popef::TensorInfo(shortest.dataType, shortest.shape).numElements();
  }
  return runner.getMaxLength();
}

/// The input's shape, with the sizes of `given` on its open axes.
popef::TensorInfo withOpenSizesOf(const program::Shape& given, const runtime::InputDesc& input) {
  program::Shape shape = input.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = axis < given.size() ? given[axis] : 1;
  }
  return {input.dataType, shape};
}

}  // namespace

Request::Request(const std::map<std::string, std::string>& files, const runtime::BaseRunner& runner)
    : inputDescs_(runner.getExecuteInputs()), outputDescs_(runner.getExecuteOutputs()) {
  const auto isGiven = [&](const runtime::InputDesc& input) { return files.contains(input.name); };
  if (const auto* fused = dynamic_cast<const runtime::ModelFusionRunner*>(&runner)) {
    std::size_t model = fused->getNumModels() - 1;
    while (model > 0 && std::ranges::none_of(fused->getExecuteInputs(model), isGiven)) --model;
    inputDescs_ = fused->getExecuteInputs(model);
    outputDescs_ = fused->getExecuteOutputs(model);
  }

  for (const auto& [name, path] : files) arrays_[name] = formats::readNpy(path);
  if (const auto* packer = dynamic_cast<const runtime::PackRunner*>(&runner)) {
    const int64_t length = lengthOf(arrays_, *packer);
    inputDescs_ = packer->getRequestInputs(length);
    outputDescs_ = packer->getRequestOutputs(length);
    maskName_ = packer->getConfig().maskName;
  }

  const auto isOpen = [](const runtime::DataDesc& desc) { return !desc.axisNames.empty(); };
  isOpen_ = std::ranges::any_of(inputDescs_, isOpen) || std::ranges::any_of(outputDescs_, isOpen);
  for (const auto& [name, array] : arrays_) {
    tensors_[name] = {array.info, {array.data.data(), array.data.size()}};
    const auto expected = std::ranges::find(inputDescs_, name, &runtime::InputDesc::name);
    if (expected == inputDescs_.end()) continue;  // Unknown and missing names are left to the runner.
    tensors_[name].info = withOpenSizesOf(array.info.shape(), *expected);
    const popef::TensorInfo info = formats::asStoredInNpy(tensors_[name].info);
    if (array.info == info) continue;
    fail("input '{}' has the wrong {}: the model takes {}, but '{}' holds {}", name,
         array.info.dataType() == info.dataType() ? "shape" : "element type", toString(info), files.at(name),
         toString(array.info));
  }
}

void Request::fillMissingInputs(bool noise, const std::map<std::string, std::vector<int64_t>>& shapes) {
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(inputDescs_, name, &runtime::InputDesc::name);
    if (input == inputDescs_.end() || arrays_.contains(name))
      fail("--input_shape names '{}', which is not an input that lacks a file", name);
    tensors_[name].info = withOpenSizesOf(shape, *input);
    if (tensors_[name].info.shape() != shape)
      fail("the shape {} does not suit input '{}'", program::toString(shape), name);
    program::checkShape(shape);
  }
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): each run gets the same.
  for (const runtime::InputDesc& input : inputDescs_) {
    if (arrays_.contains(input.name)) continue;
    const popef::TensorInfo info(input.dataType,
                                 shapes.contains(input.name) ? shapes.at(input.name) : shapeForMissing(input));
    const runtime::TensorMemoryView view = memory_.emplace_back(info.sizeInBytes()).getView();
    tensors_[input.name] = {info, view};
    const bool isMask = input.name == maskName_;
    if (!isMask && !(noise && program::isFloat(input.dataType))) continue;
    program::withStoredType(input.dataType, [&]<typename T>() {
      std::generate_n(static_cast<T*>(view.data), view.dataSizeBytes / sizeof(T),
                      [&] { return static_cast<T>(isMask ? 1 : std::uniform_real_distribution<float>()(random)); });
    });
  }
}

std::vector<int64_t> Request::shapeForMissing(const runtime::InputDesc& input) const {
  std::map<std::string, int64_t> known;
  for (const runtime::InputDesc& other : inputDescs_) {
    for (std::size_t axis = 0; tensors_.contains(other.name) && axis < other.axisNames.size(); ++axis)
      known.emplace(other.axisNames[axis], tensors_.at(other.name).info.shape()[axis]);
  }
  std::vector<int64_t> shape = withOpenSizesOf({}, input).shape();
  for (std::size_t axis = 0; axis < input.axisNames.size(); ++axis) {
    const std::string& name = input.axisNames[axis];
    if (name.empty() || (axis == 0 && !known.contains(name))) continue;
    if (!known.contains(name)) {
      fail("add --input_shape {} with your own sizes: axis '{}' is open",
           asShellWord(input.name + '=' + join(shape, ",", [](int64_t size) { return std::to_string(size); })), name);
    }
    shape[axis] = known.at(name);
  }
  return shape;
}

void Request::send(runtime::BaseRunner& runner, runtime::OutputTensors& outputs) const {
  if (isOpen_) {  // Even the same request may give other shapes, so no buffer is used again.
    outputs.clear();
    outputs = dynamic_cast<runtime::ModelRunner&>(runner).run(tensors_);
    return;
  }
  for (const runtime::OutputDesc& desc : outputDescs_) {
    if (outputs.contains(desc.name)) continue;
    outputs[desc.name].info = {desc.dataType, desc.shape};
    outputs[desc.name].memory = desc.sizeInBytes;
  }
  runtime::OutputMemoryView buffers;
  for (auto& [name, output] : outputs) buffers[name] = output.memory.getView();
  runtime::InputMemoryView inputs;
  for (const auto& [name, tensor] : tensors_) inputs[name] = tensor.memory;
  runner.execute(inputs, buffers);
}

}  // namespace poprt::cli
