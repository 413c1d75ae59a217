#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <variant>

#include "poprt/runtime/model_runner.hpp"
#include "poprt/runtime/pack_runner.hpp"
#include "poprt/server/models/model_interface.hpp"
#include "poprt/server/models/model_statistics.hpp"
#include "poprt/server/models/workers.hpp"

namespace poprt::server {

struct LoadSettings {
  std::string cacheFolder;  // For compiled archives. Empty keeps none.
  int64_t maxQueue = 1024;  // Requests of one priority, unless a model's configuration says otherwise.
};

/// One version of a model, ready to serve. It may not be destroyed within one of its own handlers.
class Model {
 public:
  /// `config` has the model's name. Throws if the file is not a whole model that suits it.
  Model(const std::filesystem::path& file, int64_t version, const inference::ModelConfig& config,
        const LoadSettings& settings);

  const std::string& name() const { return interface_.config().name(); }
  const std::string& version() const { return version_; }
  const ModelInterface& interface() const { return interface_; }
  bool keepsState() const { return interface_.config().has_sequence_batching(); }

  /// Takes a place in the queue of the request's priority, which lasts as long as the result. Throws if there is none.
  std::shared_ptr<void> admit(const InferRequest& request);
  runtime::RunOptions optionsFor(InferRequest& request) const;

  /// As ModelRunner's.
  void submit(const runtime::InputTensors& inputs, runtime::CompletionHandler done, const runtime::RunOptions& options);
  runtime::Stream openStream(const runtime::InputTensors& initial);

  /// A stream's calls block, so each model with sequences has threads of its own for them.
  Workers& streamWorkers() { return *streamWorkers_; }

  ModelStatistics statistics() const;
  void record(const std::function<void(ModelStatistics&)>& update);

 private:
  using Runner = std::variant<runtime::ModelRunner, runtime::PackRunner>;

  /// From 1, the highest.
  uint64_t levelOf(const InferRequest& request) const;

  const Clock::time_point loadingStarted_ = Clock::now();
  const std::string version_;
  const int64_t maxQueue_;
  popef::ModelDescription description_;
  Runner runner_;
  const ModelInterface interface_;

  mutable std::mutex mutex_;
  std::map<uint64_t, int64_t> admitted_;  // By level.
  ModelStatistics statistics_;
  std::optional<Workers> streamWorkers_;
};

}  // namespace poprt::server
