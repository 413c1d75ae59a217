#include "poprt/server/models/repository.hpp"

#include <algorithm>
#include <fstream>
#include <ranges>

#include "poprt/compiler/onnx/model_contents.hpp"
#include "poprt/logging.hpp"
#include "poprt/server/protocol/refusal.hpp"
#include "poprt/server/protocol/utf8.hpp"
#include "runtime/base/text.hpp"

namespace poprt::server {
namespace {

using inference::ModelConfig;
using std::filesystem::path;

std::string messageOf(const std::exception& error) { return Refusal(Status::kInvalid, error.what()).what(); }

/// Empty if the file is absent.
std::string contentsOf(const path& file) {
  constexpr std::uintmax_t kMostBytes = 16 << 20;
  if (std::error_code ignored; !exists(file, ignored)) return "";
  if (!is_regular_file(file) || file_size(file) > kMostBytes) fail("it must be a file of at most {} bytes", kMostBytes);
  std::ifstream stream(file, std::ios::binary);
  if (!stream) fail("it cannot be read");
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// `hasConfig` says whether the model has had one, and becomes true if it has one now.
ModelConfig readConfigOf(const std::string& name, const path& model, bool& hasConfig) {
  const path location = configFileOf(model);
  const auto read = [&] {
    const std::string text = contentsOf(location);
    // A copy starts with an empty file, whose defaults might serve another version.
    if (text.empty() && hasConfig) fail("it is empty or gone; for the defaults, leave a comment in it");
    ConfigFile file = parseConfigFile(text);
    if (!file.config.name().empty() && file.config.name() != name)
      fail("its name is '{}', but its folder's is '{}'", file.config.name(), name);
    hasConfig = !text.empty();
    return file;
  };
  ConfigFile file = withContext([&] { return inQuotes(location.native()); }, read);
  if (!file.ignored.empty())
    logging::warn("model '{}': config.pbtxt has settings that are ignored: {}", printable(name),
                  printable(join(file.ignored, ", ")));
  file.config.set_name(name);
  return file.config;
}

}  // namespace

bool Repository::Entry::serves() const {
  return std::ranges::any_of(versions, [](const auto& version) { return version.second.model != nullptr; });
}

std::string Repository::Entry::stampOfVersion(const path& model, const path& file) const {
  const auto data = dataFiles.find(file);
  return stampOf(configFileOf(model)) + stampOf(file) +
         (data == dataFiles.end() ? "" : join(data->second, "", stampOf));
}

std::string Repository::Entry::stampOfAll(const std::vector<path>& places) const {
  std::string stamp;
  for (const path& model : places) {
    for (const auto& [number, file] : findVersions(model, fileName)) stamp += stampOfVersion(model, file);
  }
  return stamp;
}

Repository::Repository(std::vector<path> sources, LoadSettings settings)
    : sources_(std::move(sources)), settings_(std::move(settings)) {}

void Repository::start(bool keepsGoing) {
  const std::scoped_lock lock(changing_);
  const Catalog catalog = findModels(sources_);
  if (catalog.empty()) fail("found no model: a folder needs NAME.onnx, NAME.popef or NAME/VERSION/model.onnx");
  for (const auto& [name, places] : catalog) {
    const std::string problem = refresh(name, places);
    if (!copyOf(name).serves() && !keepsGoing)
      fail("model '{}': {}{}", name, problem, catalog.size() > 1 ? "; --keep_going would serve the others" : "");
    if (!problem.empty()) logging::err("model '{}': {}", printable(name), printable(problem));
  }
  if (list().empty()) fail("no model has loaded");
}

void Repository::poll() {
  const std::scoped_lock lock(changing_);
  Catalog catalog;
  try {
    catalog = findModels(sources_);
    if (catalog.empty()) fail("the folders are empty, as if they were no longer mounted");
    listingProblem_.clear();
  } catch (const std::exception& error) {
    if (std::exchange(listingProblem_, error.what()) != error.what())
      logging::err("the models stay as they are: {}", printable(error.what()));
    return;
  }
  for (const auto& [name, entry] : entries_) catalog.try_emplace(name);  // Only a holder of `changing_` writes them.
  for (const auto& [name, places] : catalog) {
    Entry entry = copyOf(name);
    const std::string stamp = entry.stampOfAll(places);
    if (std::exchange(entry.seenStamp, stamp) != stamp) {
      publish(name, std::move(entry));  // It may still be being written.
    } else if (places.empty()) {
      logging::info("model '{}' is gone", printable(name));
      const std::scoped_lock reading(mutex_);
      entries_.erase(name);
    } else if (stamp != entry.triedStamp && !entry.isUnloaded) {
      if (const std::string problem = refresh(name, places); !problem.empty())
        logging::err("model '{}'{}: {}", printable(name), entry.serves() ? " goes on with what has loaded" : "",
                     printable(problem));
    }
  }
}

void Repository::load(const std::string& name) {
  const std::scoped_lock lock(changing_);
  const Catalog catalog = findModels(sources_);
  if (!catalog.contains(name)) refuse(Status::kNotFound, "unknown model '{}'", name);
  if (const std::string problem = refresh(name, catalog.at(name)); !problem.empty())
    fail("model '{}': {}", name, problem);
}

void Repository::unload(const std::string& name) {
  const std::scoped_lock lock(changing_);
  if (!entries_.contains(name)) refuse(Status::kNotFound, "unknown model '{}'", name);
  publish(name, {.problem = "unloaded", .isUnloaded = true});
  logging::info("model '{}' is unloaded", printable(name));
}

Repository::Entry Repository::copyOf(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? Entry() : found->second;
}

void Repository::publish(const std::string& name, Entry entry) {
  const std::scoped_lock lock(mutex_);
  entries_[name] = std::move(entry);
}

std::string Repository::refresh(const std::string& name, const std::vector<path>& places) {
  Entry entry = copyOf(name);
  entry.isUnloaded = false;
  entry.problem.clear();
  // Taken first, so that a change from here on is seen. If loading learns of more files, the next try finds nothing to
  // do.
  entry.seenStamp = entry.triedStamp = entry.stampOfAll(places);
  try {
    if (!isUtf8(name)) fail("its name is not UTF-8");
    if (places.size() > 1) fail("'{}' and '{}' have the same name", places[0].string(), places[1].string());
    chooseVersions(places.front(), readConfigOf(name, places.front(), entry.hasConfig), entry);
  } catch (const std::exception& error) {
    entry.problem = messageOf(error);
  }
  std::string problem = entry.problem;
  for (const auto& [number, version] : entry.versions) {
    if (problem.empty() && !version.problem.empty()) problem = formatted("version {}: {}", number, version.problem);
  }
  publish(name, std::move(entry));
  return problem;
}

// Going down from the highest, a version that does not load leaves its place to an earlier one.
void Repository::chooseVersions(const path& model, const ModelConfig& config, Entry& entry) {
  const ModelConfig::VersionPolicy& policy = config.version_policy();
  entry.fileName = config.default_model_filename();
  std::map<int64_t, path> files = findVersions(model, entry.fileName);
  if (policy.has_specific()) {
    const auto& wanted = policy.specific().versions();
    if (wanted.empty()) fail("version_policy names no version");
    for (const int64_t number : wanted) {
      if (!files.contains(number)) fail("version_policy names version {}, which has no folder", number);
    }
    std::erase_if(files, [&](const auto& file) { return std::ranges::count(wanted, file.first) == 0; });
  }
  std::size_t places =
      policy.has_all() || policy.has_specific() ? files.size() : std::max(1U, policy.latest().num_versions());
  decltype(entry.versions) chosen;
  bool servesAny = false;
  for (const auto& [number, file] : files | std::views::reverse) {
    if (places == 0) break;
    loadVersion(model, file, number, config, entry);
    chosen[number] = entry.versions[number];
    if (chosen[number].model == nullptr) continue;
    --places;
    servesAny = true;
  }
  if (servesAny) entry.versions = std::move(chosen);
}

void Repository::loadVersion(const path& model, const path& file, int64_t number, const ModelConfig& config,
                             Entry& entry) {
  Version& version = entry.versions[number];
  version.problem.clear();
  if (version.stamp == entry.stampOfVersion(model, file)) return;
  try {
    if (!is_regular_file(file)) fail("'{}' is not a file", file.string());
    if (!isArchive(file)) entry.dataFiles[file] = compiler::onnx::contentsOf(file).files;
    const std::string stamp = entry.stampOfVersion(model, file);
    std::shared_ptr<Model> loaded(new Model(file, number, config, settings_),
                                  [this](Model* unused) { disposal_.post([unused] { delete unused; }); });
    if (stamp != entry.stampOfVersion(model, file)) fail("'{}' changed while it was loading", file.string());
    version = {std::move(loaded), stamp};
    logging::info("model '{}' version {} is loaded from '{}'", printable(config.name()), number,
                  printable(file.native()));
  } catch (const std::exception& error) {
    version.problem = messageOf(error);
  }
}

std::shared_ptr<Model> Repository::find(const std::string& name, const std::string& version) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) refuse(Status::kNotFound, "unknown model '{}'", name);
  for (const auto& [number, each] : found->second.versions) {
    if (each.model && (version.empty() || version == each.model->version())) return each.model;
  }
  if (found->second.serves()) refuse(Status::kNotFound, "model '{}' has no version '{}' that is loaded", name, version);
  refuse(Status::kUnavailable, "model '{}' is not loaded; the repository's index says why", name);
}

std::vector<std::shared_ptr<Model>> Repository::list(const std::optional<std::string>& name) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Model>> models;
  for (const auto& [own, entry] : entries_) {
    for (const auto& [number, version] : entry.versions | std::views::reverse) {
      if (version.model && (!name || own == *name)) models.push_back(version.model);
    }
  }
  return models;
}

inference::RepositoryIndexResponse Repository::index(bool onlyReady) const {
  inference::RepositoryIndexResponse index;
  const auto add = [&](const std::string& name, const std::string& version, bool isReady, const std::string& reason) {
    if ((onlyReady && !isReady) || !isUtf8(name)) return;
    auto& row = *index.add_models();
    row.set_name(name);
    row.set_version(version);
    row.set_state(isReady ? "READY" : "UNAVAILABLE");
    row.set_reason(reason);
  };
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    if (entry.versions.empty()) add(name, "", false, entry.problem.empty() ? "loading" : entry.problem);
    for (const auto& [number, version] : entry.versions | std::views::reverse)
      add(name, std::to_string(number), version.model != nullptr,
          entry.problem.empty() ? version.problem : entry.problem);
  }
  return index;
}

}  // namespace poprt::server
