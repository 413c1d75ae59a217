#include "poprt/executable.hpp"

#include "popef/Writer.hpp"
#include "popef/io/atomic_file.hpp"
#include "runtime/base/fail.hpp"

namespace poprt {
namespace {

std::shared_ptr<popef::Model> readModel(const auto& parse) {
  const auto reader = std::make_shared<popef::Reader>();
  parse(*reader);
  return popef::ModelBuilder(reader).createModel();
}

std::string_view textOf(const popef::BlobReader& blob) { return {static_cast<const char*>(blob.data()), blob.size()}; }

}  // namespace

struct Executable::State {
  std::shared_ptr<popef::Model> model;
  std::map<std::string, std::string> opaqueBlobs;
};

Executable::Executable(const std::string& popefPath) : Executable(std::vector{popefPath}) {}

Executable::Executable(const std::vector<std::string>& popefPaths)
    : Executable(readModel([&](popef::Reader& reader) {
        for (const std::string& path : popefPaths) reader.parseFile(path);
      })) {}

Executable::Executable(const std::shared_ptr<std::istream>& in, std::streamoff size)
    : Executable(readModel([&](popef::Reader& reader) { reader.parseStream(in, size); })) {}

Executable::Executable(std::shared_ptr<popef::Model> popefModel)
    : state_(std::make_shared<State>(std::move(popefModel))) {
  if (!state_->model) fail("an Executable needs a model, but got a null pointer");
  for (const popef::OpaqueReader& blob : state_->model->opaques) state_->opaqueBlobs[blob.name] = textOf(blob);
}

void Executable::appendOpaqueBlobs(const std::map<std::string, std::string>& opaqueBlobs) {
  for (const auto& [name, contents] : opaqueBlobs) state().opaqueBlobs[name] = contents;
}

void Executable::appendOpaqueBlobs(const std::pair<std::string, std::string>& opaqueBlob) {
  state().opaqueBlobs[opaqueBlob.first] = opaqueBlob.second;
}

std::shared_ptr<popef::Model> Executable::getPopefModel() { return state().model; }

const std::map<std::string, std::string>& Executable::getOpaqueBlobs() { return state().opaqueBlobs; }

void Executable::save(const std::string& popefPath) const {
  popef::io::AtomicFile file(popefPath);
  save(file.stream());
  file.commit();
}

void Executable::save(std::ostream& out) const {
  const popef::Model& model = *state().model;
  popef::Writer writer(out);
  writer.write(model.metadata);
  writer.createExecutable(model.name())->stream << textOf(model.executable);
  for (const auto& [name, contents] : state().opaqueBlobs) {
    writer.createOpaqueBlob(name, model.name())->stream << contents;
  }
  for (const popef::TensorReader& tensor : model.tensors) {
    tensor.verifyChecksum();  // Damaged data would otherwise leave with a fresh, valid checksum.
    writer.write(tensor.info, tensor.data(), tensor.size());
  }
  writer.close();
}

Executable::State& Executable::state() const {
  if (!state_) fail("this Executable has been moved from");
  return *state_;
}

}  // namespace poprt
