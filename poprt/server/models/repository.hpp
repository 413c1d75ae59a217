#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "poprt/server/models/catalog.hpp"
#include "poprt/server/models/config_file.hpp"
#include "poprt/server/models/model.hpp"

namespace poprt::server {

/// The models that are served, kept in step with their files. A version is replaced only once its successor has loaded,
/// and a request that has found it keeps it alive.
class Repository {
 public:
  Repository(std::vector<std::filesystem::path> sources, LoadSettings settings);

  /// Loads everything. Throws if a model has no version that loads or, with `keepsGoing`, if none has.
  void start(bool keepsGoing);

  /// Takes up the changes that have stood still since the call before. What fails is logged, and shown in the index.
  void poll();

  /// Both throw for a name that the sources lack. An unloaded model stays so, whatever happens to its files.
  void load(const std::string& name);
  void unload(const std::string& name);

  /// The latest version if `version` is empty. Throws if it is not being served.
  std::shared_ptr<Model> find(const std::string& name, const std::string& version) const;

  /// The versions of one model, or of all.
  std::vector<std::shared_ptr<Model>> list(const std::optional<std::string>& name = {}) const;
  inference::RepositoryIndexResponse index(bool onlyReady) const;

 private:
  struct Version {
    std::shared_ptr<Model> model;  // Null if it has never loaded.
    std::string stamp;             // Of what that was loaded from.
    std::string problem;           // Why what is there now has not loaded.
  };
  struct Entry {
    std::map<int64_t, Version, std::greater<>> versions;
    std::string problem;  // One that is no version's own.
    bool isUnloaded = false;
    bool hasConfig = false;

    std::string fileName;                                                 // From the configuration.
    std::map<std::filesystem::path, std::vector<std::string>> dataFiles;  // Of each ONNX file: those with its weights.
    std::string seenStamp;                                                // At the latest poll.
    std::string triedStamp;

    bool serves() const;
    std::string stampOfVersion(const std::filesystem::path& model, const std::filesystem::path& file) const;
    std::string stampOfAll(const std::vector<std::filesystem::path>& places) const;
  };

  // These need `changing_`.
  Entry copyOf(const std::string& name) const;
  void publish(const std::string& name, Entry entry);

  /// Returns the first problem, or nothing.
  std::string refresh(const std::string& name, const std::vector<std::filesystem::path>& places);
  void chooseVersions(const std::filesystem::path& model, const inference::ModelConfig& config, Entry& entry);
  void loadVersion(const std::filesystem::path& model, const std::filesystem::path& file, int64_t number,
                   const inference::ModelConfig& config, Entry& entry);

  const std::vector<std::filesystem::path> sources_;
  const LoadSettings settings_;
  Workers disposal_{1};  // It destroys the models, since their last users may be their own threads.

  std::mutex changing_;  // Held while loading, which takes long.
  std::string listingProblem_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace poprt::server
