#include "poprt/cli/request.hpp"

#include <algorithm>

#include "poprt/runtime/model_fusion_runner.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::cli {

Request::Request(const std::map<std::string, std::string>& files, const runtime::BaseRunner& runner)
    : outputDescs(runner.getExecuteOutputs()), inputDescs_(runner.getExecuteInputs()) {
  const auto isGiven = [&](const runtime::InputDesc& input) { return files.contains(input.name); };
  if (const auto* fused = dynamic_cast<const runtime::ModelFusionRunner*>(&runner)) {
    std::size_t model = fused->getNumModels() - 1;
    while (model > 0 && std::ranges::none_of(fused->getExecuteInputs(model), isGiven)) --model;
    inputDescs_ = fused->getExecuteInputs(model);
    outputDescs = fused->getExecuteOutputs(model);
  }

  for (const auto& [name, path] : files) {
    const Array& array = arrays_.emplace_back(readNpy(path));
    inputs[name] = {array.data.data(), array.data.size()};
    const auto expected = std::ranges::find(inputDescs_, name, &runtime::InputDesc::name);
    if (expected == inputDescs_.end()) continue;  // Unknown and missing names are left to the runner.
    const popef::TensorInfo info(expected->dataType, expected->shape);
    if (array.info == info) continue;
    fail("input '{}' has the wrong {}: the model takes {}, but '{}' holds {}", name,
         array.info.dataType() == info.dataType() ? "shape" : "element type", toString(info), path,
         toString(array.info));
  }
}

void Request::fillMissingInputs() {
  for (const runtime::InputDesc& input : inputDescs_) {
    if (!inputs.contains(input.name)) inputs[input.name] = memory_.emplace_back(input.sizeInBytes).getView();
  }
}

runtime::OutputMemoryView Request::allocateOutputs() {
  runtime::OutputMemoryView views;
  for (const runtime::OutputDesc& output : outputDescs)
    views[output.name] = memory_.emplace_back(output.sizeInBytes).getView();
  return views;
}

}  // namespace poprt::cli
