#include "poprt/runtime/detail/signature.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::runtime::detail {
namespace {

constexpr const char* kModelIndex = "index";

std::string namesOf(const std::vector<DataDesc>& descs) {
  return descs.empty() ? "none" : join(descs, ", ", [](const DataDesc& desc) { return inQuotes(desc.name); });
}

void checkNames(std::string_view role, const std::vector<DataDesc>& expected, const auto& given, bool strict,
                std::string_view tolerated = {}) {
  const auto missing = std::ranges::find_if(expected, [&](const DataDesc& desc) { return !given.contains(desc.name); });
  if (strict && (missing != expected.end() || given.size() != expected.size())) {
    for (const auto& [name, view] : given) {
      if (tolerated.empty() || name != tolerated) positionOf(role, name, expected);
    }
  }
  if (missing != expected.end()) {
    fail("{} '{}' is missing; a request must name {}", role, missing->name, namesOf(expected));
  }
}

std::vector<popef::ValueInfo> valueInfosOf(const std::vector<DataDesc>& descs) {
  std::vector<popef::ValueInfo> values;
  for (const DataDesc& desc : descs) {
    values.push_back({.name = desc.name, .dataType = desc.dataType, .shape = desc.shape, .axisNames = desc.axisNames});
    values.back().axisNames.resize(desc.shape.size());
  }
  return values;
}

}  // namespace

Signature::Signature(const popef::Metadata& metadata, bool strict) : strict_(strict), models_(1) {
  for (const popef::Anchor& anchor : metadata.anchors()) {
    const popef::TensorInfo& info = anchor.tensorInfo();
    DataDesc desc(anchor.name(), anchor.isOpen() ? -1 : info.sizeInBytes(), info.shape(), info.dataType(),
                  anchor.isWeight());
    desc.axisNames = anchor.axisNames();
    open_ = open_ || anchor.isOpen();
    if (anchor.isWeight()) weights_.push_back(desc);
    const bool hasDirection = anchor.type() == popef::TensorType::INPUT || anchor.type() == popef::TensorType::OUTPUT;
    if (anchor.isWeight() || !hasDirection) continue;

    const std::size_t model = anchor.fusedModel().value_or(0);
    if (model >= metadata.anchors().size()) fail("anchor '{}' belongs to no model", anchor.name());
    fused_ = fused_ || anchor.fusedModel();
    owners_[desc.name] = model;
    models_.resize(std::max(models_.size(), model + 1));
    const auto list = anchor.type() == popef::TensorType::INPUT ? &Model::inputs : &Model::outputs;
    (models_[model].*list).push_back(desc);
    (all_.*list).push_back(desc);
  }
  description_ = metadata.description().value_or(popef::ModelDescription{
      .inputs = valueInfosOf(all_.inputs), .outputs = valueInfosOf(all_.outputs), .graphName = metadata.executable()});
}

std::size_t Signature::route(const InputMemoryView& inputs, const OutputMemoryView& outputs) const {
  const std::size_t model = fused_ ? chooseFusedModel(inputs, outputs) : 0;
  checkNames("input", models_[model].inputs, inputs, strict_, fused_ ? std::string_view(kModelIndex) : ignored_);
  checkNames("output", models_[model].outputs, outputs, strict_);
  return model;
}

std::size_t Signature::routeByInputs(const InputMemoryView& inputs, const OutputMemoryView& someOutputs) const {
  const std::size_t model = fused_ ? chooseFusedModel(inputs, someOutputs) : 0;
  checkNames("input", models_[model].inputs, inputs, strict_, fused_ ? std::string_view(kModelIndex) : ignored_);
  for (const auto& [name, view] : someOutputs) {
    if (strict_) positionOf("output", name, models_[model].outputs);
  }
  return model;
}

std::size_t Signature::chooseFusedModel(const InputMemoryView& inputs, const OutputMemoryView& outputs) const {
  std::optional<std::size_t> chosen;
  std::string_view chosenBy = kModelIndex;
  if (const auto index = inputs.find(kModelIndex); index != inputs.end()) {
    const auto [data, size] = index->second;
    if (data == nullptr || (size != 1 && size != 4)) fail("input '{}' must be one uint8 or uint32", kModelIndex);
    uint32_t value = 0;
    std::memcpy(&value, data, size);
    if (value >= models_.size()) fail("'{}' is {}, but the archive has {} models", kModelIndex, value, models_.size());
    if (!strict_) return value;
    chosen = value;
  }
  const auto consider = [&](const auto& views) {
    for (const auto& [name, view] : views) {
      const auto owner = owners_.find(name);
      if (owner == owners_.end()) continue;
      if (chosen && *chosen != owner->second) {
        fail("a request is for one model, but '{}' picks model {} and '{}' model {}", chosenBy, *chosen, name,
             owner->second);
      }
      chosen = owner->second;
      chosenBy = name;
    }
  };
  consider(inputs);
  consider(outputs);
  if (!chosen) fail("the request names no tensor of the fused models; their outputs are {}", namesOf(all_.outputs));
  return *chosen;
}

bool mayAgree(const std::vector<int64_t>& first, const std::vector<int64_t>& second) {
  return std::ranges::equal(first, second, [](int64_t a, int64_t b) { return a == b || a == -1 || b == -1; });
}

std::string typeOf(const DataDesc& desc) {
  std::vector<std::string> sizes = desc.axisNames;
  sizes.resize(desc.shape.size());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].empty()) sizes[axis] = std::to_string(desc.shape[axis]);
  }
  return formatted("{}[{}]", toString(desc.dataType), join(sizes, ","));
}

std::size_t positionOf(std::string_view role, const std::string& name, const std::vector<DataDesc>& descs) {
  const auto found = std::ranges::find(descs, name, &DataDesc::name);
  if (found == descs.end()) fail("unknown {} '{}'; the model has {}", role, name, namesOf(descs));
  return found - descs.begin();
}

}  // namespace poprt::runtime::detail
