// Works out, once for each PackRunner, how requests of different lengths go into a model's fixed tensors.
//
// A pack has room for `rows` times `rowLength` tokens. Each input and output has one entry either for each of those
// tokens or for each request. There are two kinds of archive:
//
// - An automatic one was compiled with --pack. It records the size of the pack, and each tensor's shape in one request.
//   After the model's own inputs it has four tables, which the runner fills: each token's request and position, and
//   each request's start and length.
// - A hand-prepared one was made for packing by its author, as for Graphcore's PopRT. It records little or nothing, so
//   sizes and roles are inferred from the PackRunnerConfig and from the tensors' shapes. It may have an input called
//   the unpack info, which the runner fills with the distance from each request's start to the next one's.
//
// The config is completed and narrowed to what the archive allows. One that contradicts the archive is refused.
#include "poprt/runtime/detail/pack_layout.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "runtime/program/tensor_type.hpp"

namespace poprt::runtime::detail {
namespace {

using Role = PackedTensor::Role;

/// Stands for the number of tokens in a request's shape.
constexpr int64_t kLengthAxis = -1;

/// In the order in which the compiler adds them.
constexpr std::array kTableRoles = {Role::kOwners, Role::kPositions, Role::kStarts, Role::kLengths};

DataDesc withShape(const DataDesc& desc, const std::vector<int64_t>& shape) {
  return {desc.name, popef::TensorInfo(desc.dataType, shape).sizeInBytes(), shape, desc.dataType};
}

bool isInput(const popef::Anchor& anchor) { return anchor.type() == popef::TensorType::INPUT; }

[[noreturn]] void refuseShape(const popef::Anchor& anchor) {
  fail("'{}' is {}, which has a row neither for each token nor for each request", anchor.name(),
       toString(anchor.tensorInfo()));
}

}  // namespace

DataDesc PackedTensor::ofRequest(int64_t length) const {
  std::vector<int64_t> shape = requestShape;
  std::ranges::replace(shape, kLengthAxis, length);
  return withShape(stored, shape);
}

PackLayout::PackLayout(const popef::Metadata& metadata, PackRunnerConfig given) : config(std::move(given)) {
  const Signature model(metadata, true);
  if (model.isFused()) fail("a PackRunner cannot serve fused models");
  const popef::PackSettings recorded = metadata.pack().value_or(popef::PackSettings());
  automatic = recorded.automatic;
  mergeSettings(recorded);
  findRows(recorded, model.all().inputs);
  for (const popef::Anchor& anchor : metadata.anchors()) {
    if (!anchor.isWeight() && anchor.type() != popef::TensorType::UNKNOWN) add(anchor);
  }
  resolveInputNames();
}

/// Fills in the config from what the archive records. Where both give a name, they must agree.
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

  // A hand-prepared archive records a mask only if the model has an AttentionMask node. Attention then stays within
  // each of the pack's rows, so no request may cross the end of one. PopRT calls that single-row mode.
  if (!automatic && !recorded.maskName.empty()) config.disableDataAcrossRows = true;
  // delimiterNum is the number of zeros between the requests of a row.
  if (config.delimiterNum > 0 && !config.disableDataAcrossRows) fail("delimiterNum needs single-row mode");
  if (config.enablePaddingRemove && config.maskName.empty()) fail("enablePaddingRemove needs a maskName");
  if (!config.enablePaddingRemove && !config.dynamicGroup.empty()) fail("dynamicGroup needs enablePaddingRemove");
}

/// Sets the size of a pack, and the limits that follow from it.
void PackLayout::findRows(const popef::PackSettings& recorded, const std::vector<DataDesc>& modelInputs) {
  rows = recorded.rows;
  rowLength = recorded.rowLength;
  if (rows == 0) inferRowsFromInput(modelInputs);
  if (rows < 1 || rowLength < 1 || rows > INT32_MAX / rowLength) {
    fail("the model's input is not [rows, tokens, ...], nor one run of tokens that compileBatchSize divides");
  }
  if (config.compileBatchSize != -1 && config.compileBatchSize != rows) {
    fail("compileBatchSize is {}, but the archive has {} rows", config.compileBatchSize, rows);
  }
  config.compileBatchSize = static_cast<int>(rows);
  maxLength = recorded.maxLength > 0 ? std::min(recorded.maxLength, rowLength) : rowLength;

  // maxValidNum is the most requests in a pack. Each has at least one token.
  const auto tokens = static_cast<int>(rows * rowLength);
  if (config.maxValidNum == 0 || config.maxValidNum > tokens) config.maxValidNum = tokens;
}

/// For an archive that records no size. The config names an input with a value for each token, which is either
/// [rows, rowLength, ...] or, given compileBatchSize, [rows * rowLength, ...]. If it is neither, rowLength stays 0.
void PackLayout::inferRowsFromInput(const std::vector<DataDesc>& modelInputs) {
  const std::string& name = config.dynamicInputName.empty() ? config.maskName : config.dynamicInputName;
  if (name.empty()) {
    fail(
        "the archive is not for packs; compile it with --pack (CompilerOptions::pack), or set dynamicInputName if "
        "it was prepared by hand");
  }
  const std::vector<int64_t>& shape = modelInputs[positionOf("input", name, modelInputs)].shape;
  const int64_t firstAxis = shape.empty() ? 0 : shape[0];
  rows = config.compileBatchSize > 0 ? config.compileBatchSize : firstAxis;
  if (rows == firstAxis && shape.size() > 1) rowLength = shape[1];
  if (rows != firstAxis && firstAxis % rows == 0) rowLength = firstAxis / rows;
}

/// An input of an automatic archive that no request gives is the next of the tables.
Role PackLayout::nextTableRole(const popef::Anchor& anchor) const {
  const std::size_t tablesSoFar = std::ranges::count_if(inputs, std::not_fn(&PackedTensor::comesFromRequests));
  if (!isInput(anchor) || tablesSoFar == kTableRoles.size()) refuseShape(anchor);
  return kTableRoles[tablesSoFar];
}

/// The shape that a hand-prepared model's tensor has in one request, judging by its first axes:
///
///   [rows, rowLength, ...] or [rows * rowLength, ...]  ->  [1, length, ...]
///   any other [requests, ...]                          ->  [1, ...]
std::vector<int64_t> PackLayout::inferRequestShape(const popef::Anchor& anchor) const {
  const std::vector<int64_t>& shape = anchor.tensorInfo().shape();
  const auto replaceFirstAxes = [&](std::size_t count, std::vector<int64_t> first) {
    first.insert(first.end(), shape.begin() + count, shape.end());
    return first;
  };
  if (shape.size() > 1 && shape[0] == rows && shape[1] == rowLength) return replaceFirstAxes(2, {1, kLengthAxis});
  if (shape[0] == rows * rowLength) return replaceFirstAxes(1, {1, kLengthAxis});
  // Without the unpack info, the model cannot know where requests start, and so cannot give an entry for each.
  if (!isInput(anchor) && config.unpackInfoInputName.empty()) {
    fail("output '{}' is {}, with no row for each token; one for each request needs unpackInfoInputName, or --pack",
         anchor.name(), toString(anchor.tensorInfo()));
  }
  return replaceFirstAxes(1, {1});
}

/// Finds a tensor's role, and the shape and size of its entries.
PackedTensor PackLayout::describe(const popef::Anchor& anchor) const {
  const popef::TensorInfo& info = anchor.tensorInfo();
  if (info.shape().empty() || info.shape()[0] == 0) refuseShape(anchor);
  PackedTensor tensor{{anchor.name(), info.sizeInBytes(), info.shape(), info.dataType()}, Role::kPerRequest};

  // What the runner fills keeps an empty requestShape: each of its entries is one number.
  if (anchor.requestShape()) {
    tensor.requestShape = *anchor.requestShape();
  } else if (automatic) {
    tensor.role = nextTableRole(anchor);
  } else if (isInput(anchor) && anchor.name() == config.unpackInfoInputName) {
    if (info.numElements() != info.shape()[0])
      fail("unpack info of {} is not supported: it has several segments", toString(info));
    tensor.role = Role::kUnpackInfo;
  } else {
    tensor.requestShape = inferRequestShape(anchor);
  }

  const std::vector<int64_t>& shape = tensor.requestShape;
  if (const auto lengthAxis = std::ranges::find(shape, kLengthAxis); lengthAxis != shape.end()) {
    tensor.role = Role::kPerToken;
    // With axes before the length, such as heads, a token's data lies in that many pieces of a caller's buffer.
    tensor.outer = std::max<int64_t>(1, popef::TensorInfo(info.dataType(), {shape.begin(), lengthAxis}).numElements());
  }
  tensor.entryBytes = tensor.ofRequest(1).sizeInBytes;
  return tensor;
}

/// Checks that the tensor is exactly its entries, and gives it a place in the buffer where packs are assembled.
void PackLayout::add(const popef::Anchor& anchor) {
  PackedTensor tensor = describe(anchor);
  const bool perToken =
      tensor.role == Role::kPerToken || tensor.role == Role::kOwners || tensor.role == Role::kPositions;
  const int64_t entryCount = perToken ? rows * rowLength : tensor.stored.shape[0];
  const int64_t bytes = tensor.stored.sizeInBytes;
  if (bytes % entryCount != 0 || bytes / entryCount != tensor.entryBytes) refuseShape(anchor);
  // A pack holds no more requests than any tensor has entries for.
  if (!perToken) config.maxValidNum = static_cast<int>(std::min<int64_t>(config.maxValidNum, entryCount));

  tensor.stagingOffset = stagingBytes;
  stagingBytes += bytes;
  (isInput(anchor) ? inputs : outputs).push_back(std::move(tensor));
}

/// The position of the input that a setting names or, for an empty name, of the first that has a value for each token.
std::size_t PackLayout::perTokenInput(std::string_view setting, const std::string& name) const {
  const auto found = std::ranges::find_if(inputs, [&](const PackedTensor& input) {
    return input.role == Role::kPerToken && (name.empty() || input.stored.name == name);
  });
  if (found == inputs.end()) fail("{} '{}' is not an input with a value for each token", setting, name);
  return found - inputs.begin();
}

/// Finds the inputs that the config names, now that the role of each is known.
void PackLayout::resolveInputNames() {
  // A request's length is the number of ones in its mask or, if there is no mask, the size of the dynamic input.
  lengthInput = perTokenInput("dynamicInputName", config.dynamicInputName);
  config.dynamicInputName = inputs[lengthInput].stored.name;
  if (!config.maskName.empty()) {
    lengthInput = perTokenInput("maskName", config.maskName);
    const PackedTensor& mask = inputs[lengthInput];
    if (mask.entryBytes * 8 != popef::sizeInBits(mask.stored.dataType))
      fail("the mask '{}' must have one value for each token", config.maskName);
  }
  if (inputs[lengthInput].entryBytes == 0) fail("input '{}' is empty", inputs[lengthInput].stored.name);

  // With enablePaddingRemove, the inputs of dynamicGroup are padded as the mask is. Any other may come without that
  // padding.
  for (PackedTensor& input : inputs) input.mayBeTrimmed = config.enablePaddingRemove;
  for (const std::string& name : config.dynamicGroup)
    inputs[perTokenInput("dynamicGroup's", name)].mayBeTrimmed = false;

  if (!automatic && !config.unpackInfoInputName.empty() &&
      std::ranges::count(inputs, Role::kUnpackInfo, &PackedTensor::role) == 0) {
    fail("unpackInfoInputName '{}' is not an input of the model", config.unpackInfoInputName);
  }
}

// Callers see the tensors that requests name, with the shapes of a whole pack. A hand-prepared model has those shapes
// already. An automatic one stores its tokens end to end, so it shows the shapes of the padded batch that it was
// compiled for.
Signature PackLayout::signature() const {
  const auto asPaddedBatch = [&](const PackedTensor& tensor) {
    std::vector<int64_t> shape = tensor.ofRequest(rowLength).shape;
    if (shape.empty() || shape[0] != 1) shape.insert(shape.begin(), 1);  // The request has no batch axis of its own.
    shape[0] = tensor.role == Role::kPerToken ? rows : tensor.stored.shape[0];
    return withShape(tensor.stored, shape);
  };
  const auto seenByCallers = [&](const std::vector<PackedTensor>& tensors) {
    std::vector<DataDesc> descs;
    for (const PackedTensor& tensor : tensors) {
      if (tensor.comesFromRequests()) descs.push_back(automatic ? asPaddedBatch(tensor) : tensor.stored);
    }
    return descs;
  };
  return {{seenByCallers(inputs), seenByCallers(outputs)}, config.unpackInfoInputName};
}

}  // namespace poprt::runtime::detail
