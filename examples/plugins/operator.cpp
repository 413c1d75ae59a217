// An operator, example::LeakySquare: x * x where x is positive, and alpha * x elsewhere.
#include <stdexcept>

#include "poprt/plugin.hpp"

namespace {

using namespace poprt::plugin;  // NOLINT(google-build-using-namespace)

popef::TensorInfo shapeRule(const std::vector<popef::TensorInfo>& inputs, const Attributes& /*attributes*/) {
  if (inputs.size() != 1 || inputs[0].dataType() != popef::DataType::F32)
    throw std::invalid_argument("it takes one float32 tensor");
  return inputs[0];
}

void kernel(const std::vector<Input>& inputs, const Output& output, const Attributes& attributes) {
  const float alpha = std::get<float>(attributes.at("alpha"));
  const auto* x = static_cast<const float*>(inputs[0].data);
  auto* y = static_cast<float*>(output.data);
  for (std::int64_t index = 0; index < output.info.numElements(); ++index)
    y[index] = x[index] * (x[index] > 0 ? x[index] : alpha);
}

/// Each element stands alone, so any axis can be cut.
std::vector<Cut> tilingRule(const std::vector<popef::TensorInfo>& inputs, const Attributes& /*attributes*/) {
  std::vector<Cut> cuts(inputs[0].shape().size());
  for (std::int64_t axis = 0; axis < static_cast<std::int64_t>(cuts.size()); ++axis) cuts[axis] = {axis, {axis}};
  return cuts;
}

}  // namespace

void poprtRegisterPlugin() {
  registerOperator({"example", "LeakySquare", {{"alpha", 0.01F}}, shapeRule, kernel, tilingRule, 3});
}
