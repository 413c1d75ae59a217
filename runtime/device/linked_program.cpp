#include "runtime/device/linked_program.hpp"

#include <unordered_map>

#include "runtime/base/parallel.hpp"
#include "runtime/base/text.hpp"

namespace poprt::device {
namespace {

using program::Program;

void checkAnchors(const popef::Metadata& metadata, popef::TensorType direction, const Program& program) {
  std::vector<popef::TensorInfo> declared;
  for (const popef::Anchor& anchor : metadata.anchors()) {
    if (anchor.type() == direction) declared.push_back(anchor.tensorInfo());
  }
  std::vector<popef::TensorInfo> actual;
  for (const auto index : direction == popef::TensorType::INPUT ? program.inputs : program.outputs) {
    actual.push_back(program.tensors[index].type.info());
  }
  if (declared != actual) fail("its anchors do not match its executable");
}

std::vector<const void*> findConstants(const popef::Model& model, const Program& program) {
  std::unordered_map<std::string_view, const popef::TensorReader*> blobs;
  for (const popef::TensorReader& blob : model.tensors) blobs.emplace(blob.info.name(), &blob);

  std::vector<const void*> constants;
  for (const program::Tensor& tensor : program.tensors) {
    constants.push_back(nullptr);
    if (!tensor.constant) continue;
    const auto found = blobs.find(*tensor.constant);
    if (found == blobs.end()) fail("it has no data for '{}'; is one of its files missing?", *tensor.constant);
    const popef::TensorReader& blob = *found->second;
    if (blob.info.tensorInfo() != tensor.type.info() || std::cmp_not_equal(blob.size(), tensor.type.bytes())) {
      fail("the data for '{}' is not {}", *tensor.constant, toString(tensor.type));
    }
    constants.back() = blob.data();
  }
  return constants;
}

}  // namespace

LinkedProgram link(std::shared_ptr<const popef::Model> model) {
  LinkedProgram linked{.model = std::move(model)};
  const popef::Model& source = *linked.model;
  withContext([&] { return "cannot load model " + inQuotes(source.name()); },
              [&] {
                const auto* bytes = static_cast<const std::byte*>(source.executable.data());
                linked.program = program::deserialize({bytes, source.executable.size()});
                checkAnchors(source.metadata, popef::TensorType::INPUT, linked.program);
                checkAnchors(source.metadata, popef::TensorType::OUTPUT, linked.program);
                linked.constants = findConstants(source, linked.program);
              });
  return linked;
}

void verifyWeights(const popef::Model& model) {
  base::parallelFor(std::ssize(model.tensors), [&](int64_t index, int) { model.tensors[index].verifyChecksum(); });
}

}  // namespace poprt::device
