// The queue that ModelRunner and PackRunner share.
//
//   callers --> a part-filled batch for each model --> ring of full batches --> a worker for each replica
//
// A part-filled batch goes on filling until a replica is free to take it, even past its timeout. Each priority has a
// *lane* of its own, with the part-filled batches and the ring.
#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "poprt/executable.hpp"
#include "poprt/runtime/detail/batcher.hpp"
#include "poprt/runtime/detail/dispatcher.hpp"

namespace poprt::runtime::detail {

/// How soon a request that waits learns that it has been stopped.
constexpr std::chrono::milliseconds kSweepInterval{1};

inline bool isStoppable(const RunOptions& options) {
  return options.deadline || options.cancellation || options.isInterrupted;
}

/// Null while the request may go on.
std::exception_ptr reasonToStop(const RunOptions& options);

class Server final : public Dispatcher {
 public:
  static constexpr std::chrono::nanoseconds kNever = std::chrono::nanoseconds::max();

  struct Settings {
    Replicas::Settings replicas;
    int64_t batchesPerReplica = 2;
    std::chrono::nanoseconds afterFirstArrival = kNever;  // When a part-filled batch is due.
    std::chrono::nanoseconds afterLatestArrival = kNever;
    bool loneCaller = false;
    bool reservesReplica = false;
    std::optional<std::size_t> tracepoints;
    uint64_t maxRequestBytes = UINT64_MAX;
  };

  Server(std::shared_ptr<const popef::Model> model, std::unique_ptr<const Batcher> batcher, const Settings& settings);

  /// How long a batch may still spend in loops once the server is retired.
  static constexpr std::chrono::seconds kGraceOfLoops{2};

  /// Finishes all requests first, without waiting for timeouts.
  ~Server() override;

  void execute(const InputMemoryView& inputs, const OutputMemoryView& outputs) override;
  OutputFutureMemoryView executeAsync(const InputMemoryView& inputs, const OutputMemoryView& outputs) override;

  /// As ModelRunner's. The batcher must be a ShapedBatcher. `caches` is as for acceptShaped.
  OutputTensors run(const InputTensors& inputs, const OutputMemoryView& buffers, const RunOptions& options,
                    const OutputTensors& caches = {});
  std::future<OutputTensors> runAsync(const InputTensors& inputs, const OutputMemoryView& buffers,
                                      const RunOptions& options);

  /// Throws QueueFullError instead of waiting for room. A request of many batches needs room only for its first.
  void submit(Request request, OutputTensors outputs, CompletionHandler done);

  const Batcher& batcher() const { return *batcher_; }
  const Signature& signature() const override { return batcher_->signature(); }
  Replicas& replicas() override { return replicas_; }
  void retire() override { isRetired_ = true; }
  RunnerStatistics statistics() const override;
  std::vector<RequestTracepoint> tracepoints() const { return recorder_.tracepoints(); }

 private:
  /// A worker's own memory.
  struct Staging {
    std::shared_ptr<std::byte> memory;
    model_runtime::Batch run;
  };

  /// What a run is checked against while it goes on.
  struct Watch {
    const Request* alone = nullptr;  // Null in a shared batch, which no one request may stop.
    std::optional<Clock::time_point> graceEnds;
  };

  struct Lane {
    std::vector<Batch> partFilled;  // For each model.
    std::deque<Batch> ring;
    std::size_t blockedBatches = 0;  // Of the callers who wait for room in the ring.
    std::condition_variable room;

    std::size_t depth() const;
    void close(Batch& batch);
  };

  enum class Haste { kNone, kSendAtOnce, kNeverBlock };

  /// `firstUnit` is where in a lone request the batch starts.
  void runWatched(Replicas::Lease& lease, model_runtime::Batch& run, double fill, const Request* alone,
                  int64_t firstUnit);
  void checkpoint(Watch& watch, bool betweenTrips);

  /// Fails the queued requests that have been cancelled or are past their deadlines.
  void dropStopped();
  void moveStoppedOut(Batch& batch, std::vector<Piece>& stopped) const;

  /// Saves a request that is one batch the trip to a worker and back, if nothing is ahead of it.
  bool tryOnThisThread(Request& request, Clock::time_point submitted);
  OutputFutureMemoryView submit(Request request, Clock::time_point submitted, const OutputMemoryView& outputs,
                                Haste haste);
  std::future<OutputTensors> submit(Request request, OutputTensors outputs, Haste haste);
  Haste hasteOfWaitingCaller() const { return settings_.loneCaller ? Haste::kSendAtOnce : Haste::kNone; }
  void enqueue(const std::shared_ptr<Ticket>& ticket, Haste haste);

  // These need `mutex_`.
  Lane& laneOf(int priority);
  bool mayStart(int priority) const;
  bool hasFullBatch() const;  // One that may start.
  std::size_t depth() const;
  Clock::time_point dueTime(const Batch& partFilled) const;
  Batch* earliestPartFilled(Lane& lane) const;
  bool waitForWork(std::unique_lock<std::mutex>& lock);
  std::optional<Batch> take();

  void serve(Staging staging);
  void serveOne(Staging& staging);

  /// Each piece's failure, if it has one.
  std::vector<std::exception_ptr> runBatch(Replicas::Lease& lease, const Batch& batch, Staging& staging);
  std::exception_ptr attempt(Replicas::Lease& lease, const Batch& batch, Padding padding, Staging& staging);
  void finish(const Piece& piece, const std::exception_ptr& failure);
  void shutDown();

  const std::unique_ptr<const Batcher> batcher_;
  const Settings settings_;
  Recorder recorder_;
  Replicas replicas_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::map<int, Lane, std::greater<>> lanes_;  // By priority. Empty ones are removed, apart from that of 0.
  std::vector<int> running_;                   // The priority of each batch that a worker has taken.
  std::size_t maxDepth_ = 0;
  bool closing_ = false;
  std::atomic<bool> isRetired_ = false;
  std::atomic<int64_t> stoppableTickets_ = 0;  // Those that are unfinished, and have a deadline or can be cancelled.
  std::atomic<Clock::time_point> nextSweep_;
  std::atomic<uint64_t> runs_ = 0;
  std::vector<std::thread> workers_;
};

/// A copy that shares the blobs, and keeps them whatever the caller then does to its model.
std::shared_ptr<const popef::Model> snapshotOf(const std::shared_ptr<Executable>& executable);

}  // namespace poprt::runtime::detail
