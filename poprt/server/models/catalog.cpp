#include "poprt/server/models/catalog.hpp"

#include <absl/strings/match.h>
#include <sys/stat.h>

#include <algorithm>

#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::server {
namespace {

namespace fs = std::filesystem;

bool isModelFile(const fs::path& file) {
  return isArchive(file) || absl::EqualsIgnoreCase(file.extension().native(), ".onnx");
}

bool isFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

/// Sorted, and without hidden ones, such as the file that rsync is still writing. Empty if the folder cannot be read.
std::vector<fs::path> entriesOf(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    if (!entry->path().filename().native().starts_with('.')) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

/// model.popef, or else model.onnx, in any letter case. Empty if the folder has neither.
fs::path defaultFileIn(const fs::path& folder) {
  fs::path found;
  for (const fs::path& file : entriesOf(folder)) {
    if (isModelFile(file) && absl::EqualsIgnoreCase(file.stem().native(), "model") && !isArchive(found)) found = file;
  }
  return found;
}

std::map<int64_t, fs::path> versionFoldersIn(const fs::path& model) {
  std::map<int64_t, fs::path> folders;
  for (const fs::path& entry : entriesOf(model)) {
    const std::string name = entry.filename();
    const std::optional<int64_t> version = parseNumber<int64_t>(name);
    // Triton, too, passes over a name with a leading zero.
    if (version >= 0 && std::to_string(*version) == name && isFolder(entry)) folders[*version] = entry;
  }
  return folders;
}

bool hasTritonLayout(const fs::path& folder) {
  std::error_code ignored;
  const auto holdsModel = [](const auto& version) { return !defaultFileIn(version.second).empty(); };
  return fs::exists(configFileOf(folder), ignored) || std::ranges::any_of(versionFoldersIn(folder), holdsModel);
}

}  // namespace

Catalog findModels(const std::vector<fs::path>& sources) {
  Catalog catalog;
  for (const fs::path& source : sources) {
    if (isModelFile(source) && !isFolder(source)) {
      catalog[source.stem()].push_back(source);
    } else if (hasTritonLayout(source)) {
      catalog[(fs::absolute(source) / "").lexically_normal().parent_path().filename()].push_back(source);
    } else {
      std::error_code error;
      if (const fs::directory_iterator listing(source, error); error)
        fail("give a .onnx file, a .popef file or a folder; '{}': {}", source.string(), error.message());
      for (const fs::path& entry : entriesOf(source)) {
        if (isFolder(entry) ? hasTritonLayout(entry) || !defaultFileIn(entry).empty() : isModelFile(entry))
          catalog[isFolder(entry) ? entry.filename() : entry.stem()].push_back(entry);
      }
    }
  }
  return catalog;
}

std::map<int64_t, fs::path> findVersions(const fs::path& model, const std::string& fileName) {
  if (!isFolder(model)) return {{1, model}};
  std::map<int64_t, fs::path> versions = versionFoldersIn(model);
  if (versions.empty()) versions[1] = model;
  for (auto& [version, path] : versions) {
    const fs::path file = fileName.empty() ? defaultFileIn(path) : path / fileName;
    path = file.empty() ? path / "model.onnx" : file;
    if (isFolder(path)) path /= "model.onnx";  // Triton's form for a model with external data.
  }
  return versions;
}

fs::path configFileOf(const fs::path& model) { return model / "config.pbtxt"; }

bool isArchive(const fs::path& file) { return absl::EqualsIgnoreCase(file.extension().native(), ".popef"); }

std::string stampOf(const fs::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return file.native() + " is absent\n";
  return formatted("{} {} {} {}.{}\n", file.native(), status.st_ino, status.st_size, status.st_ctim.tv_sec,
                   status.st_ctim.tv_nsec);
}

}  // namespace poprt::server
