#include "popef/descriptors.hpp"

#include <algorithm>

#include "popef/descriptors_generated.h"
#include "popef/io/bytes.hpp"

namespace popef::format {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

// Each part is built in a statement of its own: the order in which arguments are evaluated would decide the bytes.

Offset<schema::TensorInfo> build(FlatBufferBuilder& builder, const TensorInfo& info) {
  return schema::CreateTensorInfoDirect(builder, static_cast<int>(info.dataType()), &info.shape());
}

std::vector<Offset<schema::ValueInfo>> build(FlatBufferBuilder& builder, const std::vector<ValueInfo>& values) {
  std::vector<Offset<schema::ValueInfo>> built;
  for (const ValueInfo& value : values) {
    const auto name = builder.CreateString(value.name);
    const auto shape = value.shape ? builder.CreateVector(*value.shape) : 0;
    const auto axisNames = builder.CreateVectorOfStrings(value.axisNames);
    built.push_back(schema::CreateValueInfo(builder, name, static_cast<int>(value.kind), value.isOptional,
                                            static_cast<int>(value.dataType), static_cast<int>(value.keyType), shape,
                                            axisNames));
  }
  return built;
}

Offset<schema::ModelDescription> build(FlatBufferBuilder& builder, const ModelDescription& model) {
  const auto inputs = builder.CreateVector(build(builder, model.inputs));
  const auto outputs = builder.CreateVector(build(builder, model.outputs));
  const auto producer = builder.CreateString(model.producerName);
  const auto domain = builder.CreateString(model.domain);
  const auto documentation = builder.CreateString(model.documentation);
  const auto graphName = builder.CreateString(model.graphName);
  const auto graphDocumentation = builder.CreateString(model.graphDocumentation);
  std::vector<Offset<schema::Property>> properties;
  for (const auto& [key, value] : model.properties) {
    const auto storedKey = builder.CreateString(key);
    properties.push_back(schema::CreateProperty(builder, storedKey, builder.CreateString(value)));
  }
  return schema::CreateModelDescription(builder, inputs, outputs, producer, domain, model.version, documentation,
                                        graphName, graphDocumentation, builder.CreateVector(properties));
}

Offset<schema::Metadata> build(FlatBufferBuilder& builder, const Metadata& metadata) {
  std::vector<Offset<schema::Anchor>> anchors;
  for (const Anchor& anchor : metadata.anchors()) {
    const auto name = builder.CreateString(anchor.name());
    const auto handle = builder.CreateString(anchor.handle());
    const auto info = build(builder, anchor.tensorInfo());
    const auto requestShape = anchor.requestShape() ? builder.CreateVector(*anchor.requestShape()) : 0;
    const auto axisNames = anchor.isOpen() ? builder.CreateVectorOfStrings(anchor.axisNames()) : 0;
    anchors.push_back(schema::CreateAnchor(builder, name, handle, info, static_cast<int>(anchor.type()),
                                           anchor.isWeight(), anchor.fusedModel(), requestShape, axisNames));
  }
  Offset<schema::PackSettings> pack;
  if (const auto& settings = metadata.pack()) {
    const auto mask = builder.CreateString(settings->maskName);
    const auto unpackInfo = builder.CreateString(settings->unpackInfoName);
    pack = schema::CreatePackSettings(builder, settings->automatic, settings->rows, settings->rowLength,
                                      settings->maxRequests, mask, unpackInfo, settings->maxLength);
  }
  const auto description = metadata.description() ? build(builder, *metadata.description()) : 0;
  return schema::CreateMetadataDirect(builder, metadata.ipuVersion(), metadata.numIpus(), metadata.deviceIterations(),
                                      &anchors, pack, description);
}

std::vector<std::int64_t> read(const flatbuffers::Vector<std::int64_t>& stored) {
  return io::copyElements<std::int64_t>(stored.Data(), stored.size());
}

TensorInfo read(const schema::TensorInfo& stored) {
  TensorInfo info(static_cast<DataType>(stored.data_type()), read(*stored.shape()));
  info.sizeInBytes();  // Refuses unknown types and impossible shapes.
  return info;
}

void readOpenAxes(const schema::Anchor& stored, Anchor& anchor) {
  const TensorInfo info(static_cast<DataType>(stored.tensor_info()->data_type()), read(*stored.tensor_info()->shape()));
  std::vector<std::string> names;
  for (const flatbuffers::String* name : *stored.axis_names()) names.push_back(name->str());
  if (names.size() != info.shape().size()) throw Error("anchor '" + anchor.name() + "' lacks a name for an axis");
  std::vector<std::int64_t> least = info.shape();
  std::ranges::replace(least, -1, 1);
  TensorInfo(info.dataType(), least).sizeInBytes();  // As for a fixed one.
  anchor.setTensorInfo(info);
  anchor.setAxisNames(std::move(names));
}

ValueInfo read(const schema::ValueInfo& stored) {
  ValueInfo value{stored.name()->str(), static_cast<ValueInfo::Kind>(stored.kind()), stored.is_optional(),
                  static_cast<DataType>(stored.data_type()), static_cast<DataType>(stored.key_type())};
  if (stored.shape() != nullptr) value.shape = read(*stored.shape());
  for (const flatbuffers::String* name : *stored.axis_names()) value.axisNames.push_back(name->str());
  if (value.kind < ValueInfo::Kind::TENSOR || value.kind > ValueInfo::Kind::SEQUENCE_OF_MAPS ||
      !isKnown(value.dataType) || !isKnown(value.keyType) ||
      value.axisNames.size() != (value.shape ? value.shape->size() : 0))
    throw Error("the description of '" + value.name + "' is malformed");
  return value;
}

ModelDescription read(const schema::ModelDescription& stored) {
  ModelDescription model{.producerName = stored.producer_name()->str(),
                         .domain = stored.domain()->str(),
                         .version = stored.version(),
                         .documentation = stored.documentation()->str(),
                         .graphName = stored.graph_name()->str(),
                         .graphDocumentation = stored.graph_documentation()->str()};
  for (const schema::ValueInfo* input : *stored.inputs()) model.inputs.push_back(read(*input));
  for (const schema::ValueInfo* output : *stored.outputs()) model.outputs.push_back(read(*output));
  for (const schema::Property* property : *stored.properties())
    model.properties[property->key()->str()] = property->value()->str();
  return model;
}

Metadata read(const schema::Metadata& stored, const std::string& executable) {
  Metadata metadata;
  metadata.setExecutable(executable);
  metadata.setIpuVersion(stored.ipu_version());
  metadata.setNumIpus(stored.num_ipus());
  metadata.setDeviceIterations(stored.device_iterations());
  for (const schema::Anchor* storedAnchor : *stored.anchors()) {
    Anchor& anchor = metadata.anchors().emplace_back();
    anchor.setName(storedAnchor->name()->str());
    anchor.setHandle(storedAnchor->handle()->str());
    if (storedAnchor->axis_names() == nullptr) {
      anchor.setTensorInfo(read(*storedAnchor->tensor_info()));
    } else {
      readOpenAxes(*storedAnchor, anchor);
    }
    anchor.setType(static_cast<TensorType>(storedAnchor->type()));
    anchor.setIsWeight(storedAnchor->is_weight());
    anchor.setFusedModel(storedAnchor->fused_model());
    if (storedAnchor->request_shape() != nullptr) anchor.setRequestShape(read(*storedAnchor->request_shape()));
  }
  if (const schema::PackSettings* pack = stored.pack()) {
    metadata.setPack(PackSettings{pack->automatic(), pack->rows(), pack->row_length(), pack->max_requests(),
                                  pack->mask_name()->str(), pack->unpack_info_name()->str(), pack->max_length()});
  }
  if (stored.description() != nullptr) metadata.setDescription(read(*stored.description()));
  return metadata;
}

}  // namespace

std::vector<std::byte> encode(const Descriptor& descriptor) {
  FlatBufferBuilder builder;
  const auto executable = builder.CreateString(descriptor.executable);
  const auto name = builder.CreateString(descriptor.name);
  const auto info = descriptor.tensorInfo ? build(builder, *descriptor.tensorInfo) : Offset<schema::TensorInfo>();
  const auto metadata = descriptor.metadata ? build(builder, *descriptor.metadata) : Offset<schema::Metadata>();
  builder.Finish(schema::CreateDescriptor(builder, executable, name, info, metadata));
  const auto bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

Descriptor decode(std::span<const std::byte> bytes) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) throw Error("a blob's descriptor is too large");
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (!schema::VerifyDescriptorBuffer(verifier)) throw Error("a blob's descriptor is malformed");

  const schema::Descriptor& stored = *schema::GetDescriptor(bytes.data());
  Descriptor descriptor{.executable = stored.executable()->str(), .name = stored.name()->str()};
  if (stored.tensor_info() != nullptr) descriptor.tensorInfo = read(*stored.tensor_info());
  if (stored.metadata() != nullptr) descriptor.metadata = read(*stored.metadata(), descriptor.executable);
  return descriptor;
}

}  // namespace popef::format
