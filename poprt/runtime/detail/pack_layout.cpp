#include "poprt/runtime/detail/pack_layout.hpp"

#include <algorithm>

#include "runtime/program/tensor_type.hpp"

namespace poprt::runtime::detail {
namespace {

using Role = PackedTensor::Role;

constexpr int kTables = 4;

DataDesc withShape(const DataDesc& desc, const std::vector<int64_t>& shape) {
  return {desc.name, popef::TensorInfo(desc.dataType, shape).sizeInBytes(), shape, desc.dataType};
}

}  // namespace

DataDesc PackedTensor::ofRequest(int64_t length) const {
  std::vector<int64_t> shape = requestShape;
  std::ranges::replace(shape, -1, length);
  return withShape(stored, shape);
}

PackLayout::PackLayout(const popef::Metadata& metadata, PackRunnerConfig given) : config(std::move(given)) {
  const Signature all(metadata, true);
  if (all.isFused()) fail("a PackRunner cannot serve fused models");
  const popef::PackSettings recorded = metadata.pack().value_or(popef::PackSettings());
  automatic = recorded.automatic;
  mergeSettings(recorded);
  findRows(recorded, all.all().inputs);
  for (const popef::Anchor& anchor : metadata.anchors()) {
    if (anchor.isWeight() || anchor.type() == popef::TensorType::UNKNOWN) continue;
    PackedTensor& tensor =
        (anchor.type() == popef::TensorType::INPUT ? inputs : outputs).emplace_back(classify(anchor));
    tensor.stagingOffset = std::exchange(stagingBytes, stagingBytes + tensor.stored.sizeInBytes);
  }
  checkNames();
}

void PackLayout::mergeSettings(const popef::PackSettings& recorded) {
  if (config.maxValidNum < 0 || config.delimiterNum < 0) fail("maxValidNum and delimiterNum cannot be negative");
  const auto merge = [](std::string_view setting, std::string& name, const std::string& recordedName) {
    if (recordedName.empty()) return;
    if (!name.empty() && name != recordedName)
      fail("{} is '{}', but the archive's is '{}'", setting, name, recordedName);
    name = recordedName;
  };
  merge("maskName", config.maskName, recorded.maskName);
  merge("unpackInfoInputName", config.unpackInfoInputName, recorded.unpackInfoName);
  if (!automatic && !recorded.maskName.empty()) config.disableDataAcrossRows = true;  // AttentionMask works by rows.
  if (config.delimiterNum > 0 && !config.disableDataAcrossRows) fail("delimiterNum needs single-row mode");
  if (config.enablePaddingRemove && config.maskName.empty()) fail("enablePaddingRemove needs a maskName");
  if (!config.enablePaddingRemove && !config.dynamicGroup.empty()) fail("dynamicGroup needs enablePaddingRemove");
}

void PackLayout::findRows(const popef::PackSettings& recorded, const std::vector<DataDesc>& descs) {
  rows = recorded.rows;
  rowLength = recorded.rowLength;
  if (rows == 0) {
    const std::string& name = config.dynamicInputName.empty() ? config.maskName : config.dynamicInputName;
    if (name.empty()) {
      fail(
          "the archive is not for packs; compile it with --pack (CompilerOptions::pack), or set dynamicInputName if "
          "it was prepared by hand");
    }
    const std::vector<int64_t>& shape = descs[positionOf("input", name, descs)].shape;
    const int64_t first = shape.empty() ? 0 : shape[0];
    rows = config.compileBatchSize > 0 ? config.compileBatchSize : first;
    if (rows == first && shape.size() > 1) rowLength = shape[1];
    if (rows != first && first % rows == 0) rowLength = first / rows;
  }
  if (rows < 1 || rowLength < 1 || rows > INT32_MAX / rowLength) {
    fail("the model's input is not [rows, tokens, ...], nor one run of tokens that compileBatchSize divides");
  }
  if (config.compileBatchSize != -1 && config.compileBatchSize != rows) {
    fail("compileBatchSize is {}, but the archive has {} rows", config.compileBatchSize, rows);
  }
  config.compileBatchSize = static_cast<int>(rows);
  maxLength = recorded.maxLength > 0 ? std::min(recorded.maxLength, rowLength) : rowLength;
  if (config.maxValidNum == 0 || config.maxValidNum > rows * rowLength)
    config.maxValidNum = static_cast<int>(rows * rowLength);
}

PackedTensor PackLayout::classify(const popef::Anchor& anchor) {
  const popef::TensorInfo& info = anchor.tensorInfo();
  const std::vector<int64_t>& shape = info.shape();
  const bool isInput = anchor.type() == popef::TensorType::INPUT;
  PackedTensor tensor{{anchor.name(), info.sizeInBytes(), shape, info.dataType()}, Role::kPerRequest};
  const auto refuse = [&] {
    fail("'{}' is {}, which has a row neither for each token nor for each request", anchor.name(), toString(info));
  };
  if (shape.empty() || shape[0] == 0) refuse();

  if (anchor.requestShape()) {
    tensor.requestShape = *anchor.requestShape();
  } else if (automatic) {
    if (!isInput || tables_ == kTables) refuse();
    tensor.role = static_cast<Role>(static_cast<int>(Role::kOwners) + tables_++);
  } else if (isInput && anchor.name() == config.unpackInfoInputName) {
    if (info.numElements() != shape[0])
      fail("unpack info of {} is not supported: it has several segments", toString(info));
    tensor.role = Role::kUnpackInfo;
  } else {
    const int64_t tokenAxes = shape.size() > 1 && shape[0] == rows && shape[1] == rowLength ? 2
                              : shape[0] == rows * rowLength                                ? 1
                                                                                            : 0;
    tensor.requestShape.assign(shape.begin() + std::max<int64_t>(tokenAxes, 1), shape.end());
    if (tokenAxes > 0) tensor.requestShape.insert(tensor.requestShape.begin(), -1);
    tensor.requestShape.insert(tensor.requestShape.begin(), 1);
    if (tokenAxes == 0 && !isInput && config.unpackInfoInputName.empty()) {
      fail("output '{}' is {}, with no row for each token; one for each request needs unpackInfoInputName, or --pack",
           anchor.name(), toString(info));
    }
  }

  if (const auto axis = std::ranges::find(tensor.requestShape, -1); axis != tensor.requestShape.end()) {
    tensor.role = Role::kPerToken;
    tensor.outer =
        std::max<int64_t>(1, popef::TensorInfo(info.dataType(), {tensor.requestShape.begin(), axis}).numElements());
  }
  const bool perToken =
      tensor.role == Role::kPerToken || tensor.role == Role::kOwners || tensor.role == Role::kPositions;
  const int64_t count = perToken ? rows * rowLength : shape[0];
  tensor.rowBytes = tensor.ofRequest(1).sizeInBytes;
  if (info.sizeInBytes() % count != 0 || info.sizeInBytes() / count != tensor.rowBytes) refuse();
  if (!perToken) config.maxValidNum = static_cast<int>(std::min<int64_t>(config.maxValidNum, count));
  return tensor;
}

std::size_t PackLayout::perTokenInput(std::string_view setting, const std::string& name) const {
  const auto found = std::ranges::find_if(inputs, [&](const PackedTensor& input) {
    return input.role == Role::kPerToken && (name.empty() || input.stored.name == name);
  });
  if (found == inputs.end()) fail("{} '{}' is not an input with a value for each token", setting, name);
  return found - inputs.begin();
}

void PackLayout::checkNames() {
  lengthInput = perTokenInput("dynamicInputName", config.dynamicInputName);
  config.dynamicInputName = inputs[lengthInput].stored.name;
  if (!config.maskName.empty()) {
    lengthInput = perTokenInput("maskName", config.maskName);
    const PackedTensor& mask = inputs[lengthInput];
    if (mask.rowBytes * 8 != popef::sizeInBits(mask.stored.dataType))
      fail("the mask '{}' must have one value for each token", config.maskName);
  }
  if (inputs[lengthInput].rowBytes == 0) fail("input '{}' is empty", inputs[lengthInput].stored.name);
  for (PackedTensor& input : inputs) input.mayBeTrimmed = config.enablePaddingRemove;
  for (const std::string& name : config.dynamicGroup)
    inputs[perTokenInput("dynamicGroup's", name)].mayBeTrimmed = false;
  if (!automatic && !config.unpackInfoInputName.empty() &&
      std::ranges::count(inputs, Role::kUnpackInfo, &PackedTensor::role) == 0) {
    fail("unpackInfoInputName '{}' is not an input of the model", config.unpackInfoInputName);
  }
}

Signature PackLayout::signature() const {
  const auto describe = [&](const std::vector<PackedTensor>& tensors) {
    std::vector<DataDesc> descs;
    for (const PackedTensor& tensor : tensors) {
      if (!tensor.comesFromRequests()) continue;
      std::vector<int64_t> shape = tensor.ofRequest(rowLength).shape;
      if (shape.empty() || shape[0] != 1) shape.insert(shape.begin(), 1);
      shape[0] = tensor.role == Role::kPerToken ? rows : tensor.stored.shape[0];
      descs.push_back(automatic ? withShape(tensor.stored, shape) : tensor.stored);
    }
    return descs;
  };
  return {{describe(inputs), describe(outputs)}, config.unpackInfoInputName};
}

}  // namespace poprt::runtime::detail
