#include "runtime/program/attributes.hpp"
#include "runtime/program/program.hpp"
#include "runtime/program/program_generated.h"

namespace poprt::program {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

Offset<schema::Tensor> build(FlatBufferBuilder& builder, const Tensor& tensor) {
  return schema::CreateTensorDirect(builder, static_cast<int>(tensor.type.element), &tensor.type.shape,
                                    tensor.constant ? tensor.constant->c_str() : nullptr, tensor.offset);
}

Offset<schema::Step> build(FlatBufferBuilder& builder, const Step& step) {
  std::vector<Offset<schema::Attribute>> attributes;
  for (const Attribute& attribute : attributesOf(step.primitive)) {
    attributes.push_back(schema::CreateAttributeDirect(builder, attribute.name.c_str(), attribute.value.c_str()));
  }
  return schema::CreateStepDirect(builder, step.name.c_str(), std::string(nameOf(step.primitive)).c_str(), &attributes,
                                  &step.operands, step.result);
}

template <typename T>
std::vector<T> read(const flatbuffers::Vector<T>* stored) {
  return {stored->begin(), stored->end()};
}

Tensor read(const schema::Tensor& stored) {
  Tensor tensor{.type = {static_cast<DataType>(stored.element()), read(stored.shape())}, .offset = stored.offset()};
  if (!popef::isKnown(tensor.type.element)) fail("unknown element type {}", stored.element());
  if (stored.constant() != nullptr) tensor.constant = stored.constant()->str();
  return tensor;
}

Step read(const schema::Step& stored) {
  std::vector<Attribute> attributes;
  for (const schema::Attribute* attribute : *stored.attributes()) {
    attributes.emplace_back(attribute->name()->str(), attribute->value()->str());
  }
  return {stored.name()->str(), makePrimitive(stored.primitive()->string_view(), attributes), read(stored.operands()),
          stored.result()};
}

}  // namespace

std::string serialize(const Program& program) {
  FlatBufferBuilder builder;
  std::vector<Offset<schema::Tensor>> tensors;
  tensors.reserve(program.tensors.size());
  for (const Tensor& tensor : program.tensors) tensors.push_back(build(builder, tensor));
  std::vector<Offset<schema::Step>> steps;
  steps.reserve(program.steps.size());
  for (const Step& step : program.steps) steps.push_back(build(builder, step));
  schema::FinishProgramBuffer(builder, schema::CreateProgramDirect(builder, program.arenaBytes, &tensors, &steps,
                                                                   &program.inputs, &program.outputs));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

Program deserialize(std::span<const std::byte> bytes) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) fail("the program is too large");
  // A table takes at least four bytes. The default limit of a million would refuse large models.
  const flatbuffers::Verifier::Options limits{.max_tables = static_cast<flatbuffers::uoffset_t>(bytes.size() / 4)};
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), limits);
  if (!schema::VerifyProgramBuffer(verifier)) fail("it is not a program that `poprt compile` wrote");

  const schema::Program& stored = *schema::GetProgram(bytes.data());
  Program program{
      .arenaBytes = stored.arena_bytes(), .inputs = read(stored.inputs()), .outputs = read(stored.outputs())};
  for (const schema::Tensor* tensor : *stored.tensors()) program.tensors.push_back(read(*tensor));
  for (const schema::Step* step : *stored.steps()) program.steps.push_back(read(*step));
  verify(program);
  return program;
}

}  // namespace poprt::program
