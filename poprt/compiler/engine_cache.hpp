// Archives kept in a folder, each under the hash of all that went into it.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "poprt/compiler/fusion.hpp"

namespace poprt::compiler {

struct CacheEntry {
  /// Creates the folder. Nothing if a plug-in takes part, since no hash can vouch for what its code does.
  static std::optional<CacheEntry> of(std::span<const Source> sources, const CompilerOptions& options);

  /// Null if the entry is missing or damaged. Every byte of it has been checked.
  std::shared_ptr<Executable> load() const;

  std::filesystem::path path;
  std::vector<std::string> modelFiles;
};

}  // namespace poprt::compiler
