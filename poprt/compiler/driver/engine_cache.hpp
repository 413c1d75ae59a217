// Archives kept in a folder, each under the hash of all that went into it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "poprt/compiler/fusion.hpp"

namespace poprt::compiler {

class CacheEntry {
 public:
  /// Creates the folder. Nothing if caching is off, or if a plug-in takes part: no hash can vouch for what its code
  /// does.
  static std::optional<CacheEntry> of(std::span<const Source> sources, const CompilerOptions& options);

  const std::vector<std::string>& modelFiles() const { return modelFiles_; }

  /// The entry, with every byte checked. If it is missing or damaged, `compileTo` writes an archive to take its place.
  /// Processes that race each build the same bytes, and the last rename wins.
  std::shared_ptr<Executable> obtain(const std::function<void(const std::string& path)>& compileTo) const;

 private:
  CacheEntry(std::span<const Source> sources, const CompilerOptions& options) : sources_(sources), options_(options) {}

  std::shared_ptr<Executable> load() const;

  std::span<const Source> sources_;
  const CompilerOptions& options_;
  std::filesystem::path path_;
  std::vector<std::string> modelFiles_;
};

}  // namespace poprt::compiler
