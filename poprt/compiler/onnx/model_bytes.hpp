#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "popef/io/bytes.hpp"

namespace poprt::compiler::onnx {

/// A part of a model that is read only when it is needed, so that compiling holds few weights at a time.
///
/// Reading fails if the file has changed since it was first opened. So a model that is saved again meanwhile cannot end
/// up mixed with its earlier self.
class ModelBytes {
 public:
  ModelBytes() = default;

  /// Bytes that the caller keeps alive.
  explicit ModelBytes(std::string_view memory) : memory_(memory.data()), size_(memory.size()) {}

  /// A whole file. If it is the external data of `model`, reading it also fails once that has changed.
  static ModelBytes ofFile(const std::filesystem::path& path, const ModelBytes* model = nullptr);

  std::size_t size() const { return size_; }
  ModelBytes slice(std::size_t offset, std::size_t size) const;
  popef::io::Bytes read() const;

  bool isInFile() const { return file_ != nullptr; }
  bool isGitLfsPointer() const;

 private:
  struct File;

  std::shared_ptr<const File> file_;
  const char* memory_ = nullptr;
  std::size_t offset_ = 0;
  std::size_t size_ = 0;
};

}  // namespace poprt::compiler::onnx
