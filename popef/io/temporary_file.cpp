#include "popef/io/temporary_file.hpp"

#include <format>

#include "popef/Types.hpp"
#include "popef/io/atomic_file.hpp"

namespace popef::io {

namespace {

std::filesystem::path systemFolder() {
  std::error_code error;
  std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) throw Error("there is no temporary folder to compile into (see TMPDIR): " + error.message());
  return folder;
}

}  // namespace

TemporaryFile::TemporaryFile() : TemporaryFile(systemFolder()) {}
TemporaryFile::TemporaryFile(const std::filesystem::path& folder) : path_(uniquePathIn(folder)) {}
TemporaryFile::~TemporaryFile() { std::remove(path_.c_str()); }

void TemporaryFile::keepAs(const std::filesystem::path& destination) const {
  std::error_code error;
  std::filesystem::rename(path_, destination, error);
  if (error) throw Error(std::format("cannot write '{}': {}", destination.string(), error.message()));
}

}  // namespace popef::io
