#include "poprt/server/models/sequences.hpp"

#include "poprt/server/protocol/refusal.hpp"

namespace poprt::server {

void Sequence::submit(const InferRequest& request, runtime::InputTensors inputs, runtime::CompletionHandler done,
                      runtime::RunOptions options) {
  const std::scoped_lock lock(mutex_);
  steps_.push_back(
      {request.startsSequence, request.endsSequence, std::move(inputs), std::move(done), std::move(options)});
  if (steps_.size() == 1) model_->streamWorkers().post([self = shared_from_this()] { self->runNext(); });
}

// One step at a time, so that sequences take turns on the workers.
void Sequence::runNext() {
  std::unique_lock lock(mutex_);
  const Step step = std::move(steps_.front());
  const bool isOpen = isOpen_;
  lock.unlock();
  runtime::Completion completion{.times = {step.submitted, Clock::now()}};
  try {
    if (!isOpen) fail("the sequence is not open: it has ended, or its start has failed");
    completion.outputs = stream_.run(step.inputs, {}, step.options);
    runtime::OutputTensors state;  // Fetched only if clients see some of it.
    for (const auto& [output, input] : model_->interface().stateTies()) {
      if (!model_->interface().hasOutput(output)) continue;
      if (state.empty()) state = stream_.getState();
      completion.outputs[output] = state.at(input);
    }
  } catch (...) {
    completion.failure = std::current_exception();
  }
  completion.times.finished = Clock::now();
  lock.lock();
  if (completion.failure ? step.starts : step.ends) isOpen_ = false;
  lastUsed_ = Clock::now();
  steps_.pop_front();
  if (!steps_.empty()) model_->streamWorkers().post([self = shared_from_this()] { self->runNext(); });
  lock.unlock();
  step.done(std::move(completion));
}

bool Sequence::isOver() const {
  constexpr uint64_t kDefaultMicroseconds = 60'000'000;
  const uint64_t configured = model_->interface().config().sequence_batching().max_sequence_idle_microseconds();
  const std::scoped_lock lock(mutex_);
  const int64_t idle = (Clock::now() - lastUsed_) / std::chrono::microseconds(1);
  return steps_.empty() && (!isOpen_ || std::cmp_greater(idle, configured > 0 ? configured : kDefaultMicroseconds));
}

std::shared_ptr<Sequence> Sequences::find(const std::string& model, const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = open_.find({model, id});
  if (found == open_.end())
    fail("sequence {} is not open: it needs sequence_start, or has ended or been idle too long", id);
  return found->second;
}

std::shared_ptr<Sequence> Sequences::start(const std::shared_ptr<Model>& model, const std::string& id,
                                           const runtime::InputTensors& initial) {
  auto sequence = std::make_shared<Sequence>(model, initial);
  const std::scoped_lock lock(mutex_);
  if (open_.size() >= kMostOpen && !open_.contains({model->name(), id}))
    refuse(Status::kOverloaded, "{} sequences are open already", kMostOpen);
  return open_[{model->name(), id}] = std::move(sequence);
}

void Sequences::end(const std::string& model, const std::string& id) {
  const std::scoped_lock lock(mutex_);
  open_.erase({model, id});
}

void Sequences::endAllOf(const std::string& model) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(open_, [&](const auto& entry) { return entry.first.first == model; });
}

void Sequences::collect(const std::string& model, const std::string& id) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = open_.find({model, id}); found != open_.end() && found->second->isOver()) open_.erase(found);
}

void Sequences::collect() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(open_, [](const auto& entry) { return entry.second->isOver(); });
}

}  // namespace poprt::server
