// The values that describe a PopEF model. docs/archive-format.md specifies how they are stored.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace popef {

/// An archive that cannot be read or written.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The type of a tensor's elements. The numbers are stored in archives, and are the same as ONNX's.
enum class DataType : std::int32_t {
  F32 = 1,
  U8 = 2,
  S8 = 3,
  U16 = 4,
  S16 = 5,
  S32 = 6,
  S64 = 7,
  STRING = 8,  ///< No anchor has it: see ValueInfo.
  BOOL = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  BF16 = 16,
  F8E4M3FN = 17,
  F8E4M3FNUZ = 18,
  F8E5M2 = 19,
  F8E5M2FNUZ = 20,
  U4 = 21,
  S4 = 22,
  F4E2M1 = 23,
  F8E8M0 = 24,
  U2 = 25,
  S2 = 26,
  // Graphcore's names for the IPU's two 8-bit floating-point types.
  F8143 = F8E4M3FNUZ,
  F8152 = F8E5M2FNUZ,
};

/// Whether `type` is one of the values above.
bool isKnown(DataType type);

/// The type's name in NumPy's style, such as "float32".
std::string toString(DataType type);

int sizeInBits(DataType type);

class TensorInfo {
 public:
  TensorInfo() = default;
  TensorInfo(DataType dataType, std::vector<std::int64_t> shape) : dataType_(dataType), shape_(std::move(shape)) {}

  DataType dataType() const { return dataType_; }
  void setDataType(DataType dataType) { dataType_ = dataType; }

  const std::vector<std::int64_t>& shape() const { return shape_; }
  void setShape(std::vector<std::int64_t> shape) { shape_ = std::move(shape); }

  /// Both throw if a dimension is negative or the result overflows. Elements under 8 bits share bytes.
  std::int64_t numElements() const;
  std::int64_t sizeInBytes() const;

  bool operator==(const TensorInfo& other) const { return dataType_ == other.dataType_ && shape_ == other.shape_; }
  bool operator!=(const TensorInfo& other) const { return !(*this == other); }

 private:
  DataType dataType_ = DataType::F32;
  std::vector<std::int64_t> shape_;
};

/// For example "float32[1,3,224,224]".
std::string toString(const TensorInfo& info);

enum class TensorType : std::int32_t { INPUT = 0, OUTPUT = 1, UNKNOWN = 2 };

/// A tensor that crosses between the host and the device.
class Anchor {
 public:
  const std::string& name() const { return name_; }
  void setName(std::string name) { name_ = std::move(name); }

  /// The name of the stream that carries the tensor.
  const std::string& handle() const { return handle_; }
  void setHandle(std::string handle) { handle_ = std::move(handle); }

  const TensorInfo& tensorInfo() const { return tensorInfo_; }
  TensorInfo& tensorInfo() { return tensorInfo_; }
  void setTensorInfo(TensorInfo tensorInfo) { tensorInfo_ = std::move(tensorInfo); }

  TensorType type() const { return type_; }
  void setType(TensorType type) { type_ = type; }

  /// Whether it is an input that keeps its value between requests, and starts as the tensor data of its name.
  bool isWeight() const { return isWeight_; }
  void setIsWeight(bool isWeight) { isWeight_ = isWeight; }

  /// In an archive of fused models, the one that it belongs to.
  std::optional<std::uint32_t> fusedModel() const { return fusedModel_; }
  void setFusedModel(std::optional<std::uint32_t> fusedModel) { fusedModel_ = fusedModel; }

  /// In a packed model, the shape of one request's part of the tensor, with -1 for the request's length.
  const std::optional<std::vector<std::int64_t>>& requestShape() const { return requestShape_; }
  void setRequestShape(std::optional<std::vector<std::int64_t>> shape) { requestShape_ = std::move(shape); }

  /// If an axis is open, its size in the tensorInfo is -1, and this has a text for each axis: empty for a fixed one,
  /// and otherwise its name, or how it follows from the inputs' axes.
  const std::vector<std::string>& axisNames() const { return axisNames_; }
  void setAxisNames(std::vector<std::string> names) { axisNames_ = std::move(names); }
  bool isOpen() const { return !axisNames_.empty(); }

 private:
  std::string name_;
  std::string handle_;
  TensorInfo tensorInfo_;
  TensorType type_ = TensorType::UNKNOWN;
  bool isWeight_ = false;
  std::optional<std::uint32_t> fusedModel_;
  std::optional<std::vector<std::int64_t>> requestShape_;
  std::vector<std::string> axisNames_;
};

/// How requests of different lengths share a model's batch. Zeros and empty names are what the compiler could not tell.
struct PackSettings {
  /// Whether the compiler made the model packable, or else its author did, with AttentionMask or Unpack.
  bool automatic = false;

  std::int64_t rows = 0;
  std::int64_t rowLength = 0;
  std::int64_t maxRequests = 0;
  std::string maskName;
  std::string unpackInfoName;
  std::int64_t maxLength = 0;  ///< Of a request, if Unpack has room for less than a row.
};

/// An input or output of the ONNX model. A tensor of numbers is the anchor of its name. Any other value crosses as
/// several anchors, its *parts*, which docs/archive-format.md lists.
struct ValueInfo {
  enum class Kind : std::int32_t { TENSOR = 0, SEQUENCE = 1, MAP = 2, SEQUENCE_OF_MAPS = 3 };

  std::string name;
  Kind kind = Kind::TENSOR;
  bool isOptional = false;
  DataType dataType = DataType::F32;  ///< Of the tensor, a sequence's tensors, or a map's values.
  DataType keyType = DataType::S64;   ///< Of a map.

  /// Of the tensor or a sequence's tensors, with -1 for an open axis. Nothing if even the rank is open.
  std::optional<std::vector<std::int64_t>> shape = std::nullopt;
  std::vector<std::string> axisNames = {};  ///< One for each axis, which is empty if the model gives it none.

  bool isMap() const { return kind == Kind::MAP || kind == Kind::SEQUENCE_OF_MAPS; }
  bool hasStrings() const { return dataType == DataType::STRING || (isMap() && keyType == DataType::STRING); }
  bool hasParts() const { return kind != Kind::TENSOR || isOptional || hasStrings(); }
  std::string part(const char* role) const { return name + ':' + role; }
};

/// As ONNX writes types, for example "seq(map(int64,tensor(float)))".
std::string typeNameOf(const ValueInfo& value);

/// What an ONNX model says of itself.
struct ModelDescription {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;

  std::string producerName;
  std::string domain;
  std::int64_t version = 0;
  std::string documentation;
  std::string graphName;
  std::string graphDocumentation;
  std::map<std::string, std::string> properties;
};

/// What a runtime must know about an executable without looking inside it.
class Metadata {
 public:
  /// The name of the executable that this describes.
  const std::string& executable() const { return executable_; }
  void setExecutable(std::string executable) { executable_ = std::move(executable); }

  /// 2 or 21 for a model planned for that IPU, and 0 for the `cpu` target.
  std::int64_t ipuVersion() const { return ipuVersion_; }
  void setIpuVersion(std::int64_t ipuVersion) { ipuVersion_ = ipuVersion; }

  std::int64_t numIpus() const { return numIpus_; }
  void setNumIpus(std::int64_t numIpus) { numIpus_ = numIpus; }

  /// The model's `batchesPerStep`.
  std::int64_t deviceIterations() const { return deviceIterations_; }
  void setDeviceIterations(std::int64_t deviceIterations) { deviceIterations_ = deviceIterations; }

  const std::optional<PackSettings>& pack() const { return pack_; }
  void setPack(std::optional<PackSettings> pack) { pack_ = std::move(pack); }

  const std::vector<Anchor>& anchors() const { return anchors_; }
  std::vector<Anchor>& anchors() { return anchors_; }
  void setAnchors(std::vector<Anchor> anchors) { anchors_ = std::move(anchors); }

  /// Archives of format version 1, and those of packed or fused models, have none.
  const std::optional<ModelDescription>& description() const { return description_; }
  void setDescription(std::optional<ModelDescription> description) { description_ = std::move(description); }

 private:
  std::string executable_;
  std::int64_t ipuVersion_ = 0;
  std::int64_t numIpus_ = 1;
  std::int64_t deviceIterations_ = 1;
  std::vector<Anchor> anchors_;
  std::optional<PackSettings> pack_;
  std::optional<ModelDescription> description_;
};

/// Describes a blob of tensor data.
class TensorDataInfo {
 public:
  const std::string& name() const { return name_; }
  void setName(std::string name) { name_ = std::move(name); }

  /// The name of the executable that the tensor belongs to. If empty, it belongs to every model that is read with it.
  const std::string& executable() const { return executable_; }
  void setExecutable(std::string executable) { executable_ = std::move(executable); }

  const TensorInfo& tensorInfo() const { return tensorInfo_; }
  TensorInfo& tensorInfo() { return tensorInfo_; }
  void setTensorInfo(TensorInfo tensorInfo) { tensorInfo_ = std::move(tensorInfo); }

 private:
  std::string name_;
  std::string executable_;
  TensorInfo tensorInfo_;
};

}  // namespace popef
