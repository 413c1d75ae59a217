#include "poprt/compiler/onnx/model_bytes.hpp"

#include <algorithm>

#include "popef/Types.hpp"
#include "popef/io/input_file.hpp"
#include "poprt/error.hpp"

namespace poprt::compiler::onnx {

using popef::io::InputFile;

/// It is opened anew for each read, because a model may have more files than a process may keep open.
struct ModelBytes::File {
  std::string path;
  InputFile::Version version;
  std::shared_ptr<const File> model;

  InputFile open() const { return {path, version}; }
};

ModelBytes ModelBytes::ofFile(const std::filesystem::path& path, const ModelBytes* model) try {
  const InputFile file(path);
  ModelBytes bytes;
  bytes.file_ = std::make_shared<File>(std::filesystem::absolute(path), file.version(),
                                       model == nullptr ? nullptr : model->file_);
  bytes.size_ = file.size();
  return bytes;
} catch (const popef::Error& error) {
  throw Error(error.what());
}

ModelBytes ModelBytes::slice(std::size_t offset, std::size_t size) const {
  ModelBytes part = *this;
  part.offset_ += offset;
  part.size_ = size;
  return part;
}

popef::io::Bytes ModelBytes::read() const try {
  if (!file_) return popef::io::Bytes::borrow(memory_ + offset_, size_);
  if (file_->model) file_->model->open();
  return file_->open().read(offset_, size_);
} catch (const popef::Error& error) {
  throw Error(error.what());
}

bool ModelBytes::isGitLfsPointer() const {
  return popef::io::isGitLfsPointer(slice(0, std::min<std::size_t>(size_, 64)).read());
}

}  // namespace poprt::compiler::onnx
