#include "poprt/cli/request.hpp"

#include "runtime/base/fail.hpp"

namespace poprt::cli {

std::map<std::string, Array> readInputs(const std::map<std::string, std::string>& files,
                                        const runtime::BaseRunner& runner) {
  std::map<std::string, Array> inputs;
  for (const auto& [name, path] : files) inputs[name] = readNpy(path);
  // Unknown and missing names are left to the runner.
  for (const runtime::InputDesc& expected : runner.getExecuteInputs()) {
    const auto given = inputs.find(expected.name);
    const popef::TensorInfo info(expected.dataType, expected.shape);
    if (given == inputs.end() || given->second.info == info) continue;
    fail("input '{}' has the wrong {}: the model takes {}, but '{}' holds {}", expected.name,
         given->second.info.dataType() == expected.dataType ? "shape" : "element type", toString(info),
         files.at(expected.name), toString(given->second.info));
  }
  return inputs;
}

runtime::InputMemoryView viewsOf(const std::map<std::string, Array>& inputs) {
  runtime::InputMemoryView views;
  for (const auto& [name, array] : inputs) views[name] = {array.data.data(), array.data.size()};
  return views;
}

Outputs::Outputs(const runtime::BaseRunner& runner) {
  for (const runtime::OutputDesc& output : runner.getExecuteOutputs()) {
    views[output.name] = memory_.emplace_back(output.sizeInBytes).getView();
  }
}

}  // namespace poprt::cli
