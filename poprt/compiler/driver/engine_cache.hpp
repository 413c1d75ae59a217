// Archives kept in a folder, each under the hash of all that went into it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "poprt/compiler/driver/job.hpp"
#include "poprt/executable.hpp"

namespace poprt::compiler::driver {

class CacheEntry {
 public:
  /// Creates the folder. Nothing if caching is off, or if a plug-in takes part: no hash can vouch for what its code
  /// does.
  static std::optional<CacheEntry> of(const Job& job);

  const std::vector<std::string>& modelFiles() const { return modelFiles_; }
  const std::filesystem::path& path() const { return path_; }

  /// The archive, with every byte checked. Null if it is missing or damaged.
  std::shared_ptr<Executable> load() const;

  /// Returns false, with a warning, if the cache cannot take it. Processes that race each build the same bytes, and the
  /// last rename wins.
  bool store(const std::function<void(std::ostream&)>& write) const;

 private:
  explicit CacheEntry(const Job& job) : job_(job) {}

  const Job& job_;
  std::filesystem::path path_;
  std::vector<std::string> modelFiles_;
};

}  // namespace poprt::compiler::driver
