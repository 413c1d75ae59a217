#include "popef/Model.hpp"

#include <format>
#include <unordered_set>

namespace popef {
namespace {

const ExecutableReader& findExecutable(const Reader& reader, const std::string& name) {
  if (reader.executables().empty())
    throw Error("the archive holds no executable; is one of the model's files missing?");
  std::vector<const ExecutableReader*> found;
  std::string names;
  for (const ExecutableReader& executable : reader.executables()) {
    if (name.empty() || executable.name == name) found.push_back(&executable);
    names += std::format("{}'{}'", names.empty() ? "" : ", ", executable.name);
  }
  if (found.empty()) throw Error(std::format("the archive holds no model named '{}', only {}", name, names));
  if (found.size() > 1) {
    throw Error(
        std::format("the archive holds several models ({}); give ModelBuilder a name that only one has", names));
  }
  return *found.front();
}

const Metadata& findMetadata(const Reader& reader, const std::string& executable) {
  std::vector<const Metadata*> found;
  for (const Metadata& metadata : reader.metadata()) {
    if (metadata.executable() == executable) found.push_back(&metadata);
  }
  if (found.size() != 1) {
    throw Error(std::format("model '{}' needs one metadata blob, but has {}", executable, found.size()));
  }
  return *found.front();
}

}  // namespace

ModelBuilder::ModelBuilder(std::shared_ptr<Reader> reader) : reader_(std::move(reader)) {
  if (!reader_) throw Error("ModelBuilder needs a Reader, but got a null pointer");
}

std::shared_ptr<Model> ModelBuilder::createModel(const std::string& name) const {
  auto model = std::make_shared<Model>();
  model->executable = findExecutable(*reader_, name);
  model->metadata = findMetadata(*reader_, model->name());
  const auto belongs = [&](const std::string& executable) { return executable.empty() || executable == model->name(); };

  std::unordered_set<std::string> tensorNames;
  for (const TensorReader& tensor : reader_->tensors()) {
    if (!belongs(tensor.info.executable())) continue;
    if (!tensorNames.insert(tensor.info.name()).second) {
      throw Error(std::format("model '{}' has two tensors named '{}'", model->name(), tensor.info.name()));
    }
    model->tensors.push_back(tensor);
  }
  for (const OpaqueReader& opaque : reader_->opaqueBlobs()) {
    if (belongs(opaque.executable)) model->opaques.push_back(opaque);
  }
  return model;
}

}  // namespace popef
