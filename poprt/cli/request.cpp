#include "poprt/cli/request.hpp"

#include <algorithm>
#include <random>

#include "poprt/runtime/model_fusion_runner.hpp"
#include "poprt/runtime/pack_runner.hpp"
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

}  // namespace

Request::Request(const std::map<std::string, std::string>& files, const runtime::BaseRunner& runner)
    : outputDescs(runner.getExecuteOutputs()), inputDescs_(runner.getExecuteInputs()) {
  const auto isGiven = [&](const runtime::InputDesc& input) { return files.contains(input.name); };
  if (const auto* fused = dynamic_cast<const runtime::ModelFusionRunner*>(&runner)) {
    std::size_t model = fused->getNumModels() - 1;
    while (model > 0 && std::ranges::none_of(fused->getExecuteInputs(model), isGiven)) --model;
    inputDescs_ = fused->getExecuteInputs(model);
    outputDescs = fused->getExecuteOutputs(model);
  }

  for (const auto& [name, path] : files) arrays_[name] = formats::readNpy(path);
  if (const auto* packer = dynamic_cast<const runtime::PackRunner*>(&runner)) {
    const int64_t length = lengthOf(arrays_, *packer);
    inputDescs_ = packer->getRequestInputs(length);
    outputDescs = packer->getRequestOutputs(length);
    maskName_ = packer->getConfig().maskName;
  }

  for (const auto& [name, array] : arrays_) {
    inputs[name] = {array.data.data(), array.data.size()};
    const auto expected = std::ranges::find(inputDescs_, name, &runtime::InputDesc::name);
    if (expected == inputDescs_.end()) continue;  // Unknown and missing names are left to the runner.
    const popef::TensorInfo info = formats::asStoredInNpy({expected->dataType, expected->shape});
    if (array.info == info) continue;
    fail("input '{}' has the wrong {}: the model takes {}, but '{}' holds {}", name,
         array.info.dataType() == info.dataType() ? "shape" : "element type", toString(info), files.at(name),
         toString(array.info));
  }
}

void Request::fillMissingInputs(bool noise) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): each run gets the same.
  for (const runtime::InputDesc& input : inputDescs_) {
    if (inputs.contains(input.name)) continue;
    const runtime::TensorMemoryView view = memory_.emplace_back(input.sizeInBytes).getView();
    inputs[input.name] = view;
    const bool isMask = input.name == maskName_;
    if (!isMask && !(noise && program::isFloat(input.dataType))) continue;
    program::withStoredType(input.dataType, [&]<typename T>() {
      std::generate_n(static_cast<T*>(view.data), view.dataSizeBytes / sizeof(T),
                      [&] { return static_cast<T>(isMask ? 1 : std::uniform_real_distribution<float>()(random)); });
    });
  }
}

runtime::OutputMemoryView Request::allocateOutputs() {
  runtime::OutputMemoryView views;
  for (const runtime::OutputDesc& output : outputDescs)
    views[output.name] = memory_.emplace_back(output.sizeInBytes).getView();
  return views;
}

}  // namespace poprt::cli
