#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "poprt/server/models/model.hpp"

namespace poprt::server {

/// The requests of one sequence id, which run in a stream in the order of their arrival. It stays with the version that
/// it started on, also once that has been replaced.
class Sequence : public std::enable_shared_from_this<Sequence> {
 public:
  Sequence(std::shared_ptr<Model> model, const runtime::InputTensors& initial)
      : model_(std::move(model)), stream_(model_->openStream(initial)) {}

  const std::shared_ptr<Model>& model() const { return model_; }

  /// As ModelRunner's.
  void submit(const InferRequest& request, runtime::InputTensors inputs, runtime::CompletionHandler done,
              runtime::RunOptions options);

  /// Whether its start has failed or its end has succeeded, with no request left; or it has been idle too long.
  bool isOver() const;

 private:
  struct Step {
    bool starts;
    bool ends;
    runtime::InputTensors inputs;
    runtime::CompletionHandler done;
    runtime::RunOptions options;
    Clock::time_point submitted = Clock::now();
  };

  void runNext();

  const std::shared_ptr<Model> model_;
  runtime::Stream stream_;

  mutable std::mutex mutex_;
  std::deque<Step> steps_;  // A worker is running the first, or about to.
  bool isOpen_ = true;
  Clock::time_point lastUsed_ = Clock::now();
};

/// The sequences that have started and not ended, by their models and ids.
class Sequences {
 public:
  static constexpr std::size_t kMostOpen = 16384;

  /// Throws if the sequence is not open.
  std::shared_ptr<Sequence> find(const std::string& model, const std::string& id) const;

  /// It takes the place of any with this id. Throws if too many are open.
  std::shared_ptr<Sequence> start(const std::shared_ptr<Model>& model, const std::string& id,
                                  const runtime::InputTensors& initial);
  void end(const std::string& model, const std::string& id);
  void endAllOf(const std::string& model);

  /// They free what is over: one sequence, or all.
  void collect(const std::string& model, const std::string& id);
  void collect();

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Sequence>> open_;
};

}  // namespace poprt::server
