// What the server does, apart from how HTTP or gRPC spells it.
#pragma once

#include <atomic>
#include <functional>

#include "poprt/server/memory_budget.hpp"
#include "poprt/server/models/repository.hpp"
#include "poprt/server/models/sequences.hpp"
#include "poprt/server/settings.hpp"

namespace poprt::server {

/// Called once, on any thread, with nothing for success.
using Done = std::function<void(const std::optional<Refusal>&)>;

/// One inference, as a front end hands it over.
struct Exchange {
  std::string model;
  std::string version;
  runtime::Cancellation cancellation;
  MemoryBudget::Share* memory;                      // If not null, the outputs must find room in it.
  std::function<void(InferRequest&)> read;          // Within `infer`.
  std::function<void(const InferResponse&)> write;  // On a worker.
  Done done;
};

/// Any thread may use it. It must outlive every request.
class Service {
 public:
  explicit Service(Settings settings);

  const Settings& settings() const { return settings_; }
  MemoryBudget& budget() { return budget_; }

  /// For reading and writing bodies, which would hold up a front end's other connections.
  Workers& workers() { return workers_; }

  /// Loads the models, and is ready from then on. Throws as Repository::start does.
  void start();

  /// Takes up changed files, and ends idle sequences.
  void poll();

  /// From now on it is not ready.
  void drain() { isDraining_ = true; }

  /// Throws unless the value of an Authorization header has the token, or there is no token.
  void authenticate(std::string_view authorization) const;

  /// Never blocks or throws.
  void infer(Exchange exchange);
  void changeModel(const inference::RepositoryModelRequest& request, bool loads, Done done);

  // These throw a Refusal.
  bool isReady() const { return hasStarted_ && !isDraining_; }
  bool isReady(const inference::ModelRequest& request) const;
  static inference::ServerMetadataResponse metadata();
  inference::ModelMetadataResponse metadata(const inference::ModelRequest& request) const;
  inference::ModelConfig config(const inference::ModelRequest& request) const;
  inference::ModelStatisticsResponse statistics(const inference::ModelRequest& request) const;
  inference::RepositoryIndexResponse index(bool onlyReady) const { return repository_.index(onlyReady); }
  std::string metrics() const;

 private:
  struct Call;

  std::shared_ptr<Model> find(const std::string& name, const std::string& version) const;

  /// The one that the request names, or else all of its model's. Throws as `find` does.
  std::vector<std::shared_ptr<Model>> versionsOf(const inference::ModelRequest& request) const;

  void submit(const std::shared_ptr<Call>& call);
  static void answer(Call& call, const runtime::Completion& completion);

  const Settings settings_;
  MemoryBudget budget_;
  Repository repository_;
  Sequences sequences_;
  std::atomic<bool> hasStarted_ = false;
  std::atomic<bool> isDraining_ = false;
  Workers workers_;
  Workers loader_{1};
};

}  // namespace poprt::server
