#include "poprt/runtime/detail/server.hpp"

#include <algorithm>

#include "popef/io/bytes.hpp"
#include "poprt/runtime/detail/shaped_request.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::runtime::detail {
namespace {

Clock::time_point later(Clock::time_point start, std::chrono::nanoseconds delay) {
  return delay >= Clock::time_point::max() - start ? Clock::time_point::max() : start + delay;
}

std::shared_ptr<Ticket> ticketFor(Request request, Clock::time_point submitted) {
  const int64_t size = request.size;
  return std::make_shared<Ticket>(Ticket{std::move(request), submitted, std::nullopt, size});
}

}  // namespace

std::exception_ptr reasonToStop(const RunOptions& options) {
  if ((options.cancellation && options.cancellation->isCancelled()) ||
      (options.isInterrupted && options.isInterrupted()))
    return std::make_exception_ptr(CancelledError("the request was cancelled"));
  if (options.deadline && Clock::now() >= *options.deadline)
    return std::make_exception_ptr(DeadlineError("the request's deadline has passed"));
  return nullptr;
}

Server::Server(std::shared_ptr<const popef::Model> model, std::unique_ptr<const Batcher> batcher,
               const Settings& settings)
    : batcher_(std::move(batcher)),
      settings_(settings),
      recorder_(settings.tracepoints),
      replicas_(std::move(model), settings.replicas, recorder_) {
  running_.reserve(replicas_.size());  // So that a worker allocates nothing while it holds a batch.
  try {
    while (workers_.size() < replicas_.size()) {
      workers_.emplace_back(&Server::serve, this, Staging{popef::io::allocate(batcher_->stagingBytes())});
    }
  } catch (const std::exception& error) {
    shutDown();
    fail("cannot start the runner's thread: {}", error.what());
  }
}

Server::~Server() { shutDown(); }

void Server::shutDown() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  work_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void Server::execute(const InputMemoryView& inputs, const OutputMemoryView& outputs) {
  const Clock::time_point submitted = Clock::now();
  Request request = batcher_->accept(inputs, outputs);
  if (tryOnThisThread(request, submitted)) return;
  for (const auto& [name, future] : submit(std::move(request), submitted, outputs, hasteOfWaitingCaller()))
    future.get();
}

OutputFutureMemoryView Server::executeAsync(const InputMemoryView& inputs, const OutputMemoryView& outputs) {
  const Clock::time_point submitted = Clock::now();
  return submit(batcher_->accept(inputs, outputs), submitted, outputs, Haste::kNone);
}

OutputTensors Server::run(const InputTensors& inputs, const OutputMemoryView& buffers, const RunOptions& options,
                          const OutputTensors& caches) {
  auto [request, outputs] =
      acceptShaped(static_cast<const ShapedBatcher&>(*batcher_), inputs, buffers, options, caches);
  if (tryOnThisThread(request, Clock::now())) return std::move(outputs);
  std::future<OutputTensors> future = submit(std::move(request), std::move(outputs), hasteOfWaitingCaller());
  // Some interruptions can be noticed only on the caller's own thread.
  while (options.isInterrupted && future.wait_for(10 * kSweepInterval) == std::future_status::timeout)
    options.isInterrupted();
  return future.get();
}

std::future<OutputTensors> Server::runAsync(const InputTensors& inputs, const OutputMemoryView& buffers,
                                            const RunOptions& options) {
  auto [request, outputs] = acceptShaped(static_cast<const ShapedBatcher&>(*batcher_), inputs, buffers, options);
  return submit(std::move(request), std::move(outputs), Haste::kNone);
}

void Server::submit(Request request, OutputTensors outputs, CompletionHandler done) {
  if (!done) fail("submit needs a function to call, but got an empty one");
  const auto ticket = ticketFor(std::move(request), Clock::now());
  ticket->results.promise(std::move(outputs), std::move(done));
  enqueue(ticket, Haste::kNeverBlock);
}

void Server::runWatched(Replicas::Lease& lease, model_runtime::Batch& run, double fill, const Request* alone,
                        int64_t firstUnit) {
  Watch watch{alone};
  checkpoint(watch, false);
  run.checkpoint = [this, &watch](bool betweenTrips) { checkpoint(watch, betweenTrips); };
  run.memoryLimit = settings_.maxRequestBytes;
  run.seed = alone != nullptr ? alone->options.seed : std::nullopt;
  run.requestNumber = run.seed ? firstUnit : runs_++;
  lease.run(run, fill);
}

// The workers may all be busy, so the runs themselves look after the queue.
void Server::checkpoint(Watch& watch, bool betweenTrips) {
  if (const std::exception_ptr reason = watch.alone != nullptr ? reasonToStop(watch.alone->options) : nullptr)
    std::rethrow_exception(reason);
  if (betweenTrips && isRetired_) {
    if (!watch.graceEnds) watch.graceEnds = Clock::now() + kGraceOfLoops;
    if (Clock::now() > *watch.graceEnds)
      throw CancelledError("the runner was destroyed while the request was in a loop");
  }
  if (stoppableTickets_ > 0 && Clock::now() >= nextSweep_.load()) dropStopped();
}

void Server::dropStopped() {
  std::vector<Piece> stopped;
  {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point start = Clock::now();
    for (auto& [priority, lane] : lanes_) {
      for (Batch& batch : lane.partFilled) moveStoppedOut(batch, stopped);
      for (Batch& batch : lane.ring) moveStoppedOut(batch, stopped);
      if (std::erase_if(lane.ring, [](const Batch& batch) { return batch.pieces.empty(); }) > 0) lane.room.notify_all();
    }
    // A long queue is swept less often, so that this takes about a hundredth of the time.
    nextSweep_ = start + std::clamp<Clock::duration>(100 * (Clock::now() - start), kSweepInterval, 50 * kSweepInterval);
  }
  for (const Piece& piece : stopped) finish(piece, reasonToStop(piece.ticket->options));
}

void Server::moveStoppedOut(Batch& batch, std::vector<Piece>& stopped) const {
  const auto isStopped = [](const Piece& piece) { return reasonToStop(piece.ticket->options) != nullptr; };
  if (std::ranges::none_of(batch.pieces, isStopped)) return;
  Batch rest{.model = batch.model, .firstArrival = batch.firstArrival, .latestArrival = batch.latestArrival};
  std::vector<Piece> leaving;
  for (const Piece& piece : batch.pieces) {
    if (isStopped(piece)) {
      leaving.push_back(piece);
    } else if (batcher_->place(rest, piece) == 0) {
      return;  // First fit may need more rows for fewer requests. Running the batch will then part them.
    }
  }
  std::ranges::move(leaving, std::back_inserter(stopped));
  batch = std::move(rest);
}

bool Server::tryOnThisThread(Request& request, Clock::time_point submitted) {
  if (settings_.reservesReplica || !batcher_->isOneBatch(request)) return false;
  if (const std::scoped_lock lock(mutex_); hasFullBatch()) return false;
  std::optional<Replicas::Lease> lease = replicas_.tryAcquire();
  if (!lease) return false;
  try {
    runWatched(*lease, request.buffers, 1, &request, 0);
  } catch (...) {
    recorder_.noteRequest({submitted, submitted, Clock::now(), request.size, true});
    const std::scoped_lock lock(mutex_);
    work_.notify_all();  // After a fault, part-filled batches must not wait.
    throw;
  }
  recorder_.noteRequest({submitted, submitted, Clock::now(), request.size});
  return true;
}

OutputFutureMemoryView Server::submit(Request request, Clock::time_point submitted, const OutputMemoryView& outputs,
                                      Haste haste) {
  const auto ticket = ticketFor(std::move(request), submitted);
  OutputFutureMemoryView futures =
      ticket->results.promise(signature().models()[ticket->buffers.model].outputs, outputs);
  enqueue(ticket, haste);
  return futures;
}

std::future<OutputTensors> Server::submit(Request request, OutputTensors outputs, Haste haste) {
  const auto ticket = ticketFor(std::move(request), Clock::now());
  std::future<OutputTensors> future = ticket->results.promise(std::move(outputs));
  enqueue(ticket, haste);
  return future;
}

void Server::enqueue(const std::shared_ptr<Ticket>& ticket, Haste haste) {
  const std::size_t model = ticket->buffers.model;
  const int64_t size = ticket->size;
  if (isStoppable(ticket->options)) ++stoppableTickets_;
  if (size == 0) return finish({ticket}, nullptr);

  int64_t placed = 0;
  try {
    std::unique_lock lock(mutex_);
    Lane& lane = laneOf(ticket->options.priority);
    const auto hasRoom = [&] {
      return std::cmp_less(lane.ring.size() / replicas_.size(), settings_.batchesPerReplica);
    };
    if (haste == Haste::kNeverBlock && !hasRoom()) {
      if (isStoppable(ticket->options)) --stoppableTickets_;
      throw QueueFullError(formatted("the queue is full: {} batches of this priority are waiting", lane.ring.size()));
    }
    while (placed < size) {
      if (haste != Haste::kNeverBlock && !hasRoom()) {
        const auto batches = static_cast<std::size_t>(ceilDiv(size - placed, batcher_->capacity(model)));
        lane.blockedBatches += batches;
        maxDepth_ = std::max(maxDepth_, depth());
        std::exception_ptr reason;
        if (!isStoppable(ticket->options)) lane.room.wait(lock, hasRoom);
        while (!reason && !lane.room.wait_for(lock, kSweepInterval, hasRoom)) reason = reasonToStop(ticket->options);
        lane.blockedBatches -= batches;
        if (reason) {
          lock.unlock();
          return finish({ticket, placed, size - placed}, reason);
        }
      }
      // Whole batches go ahead on their own. Only a remainder looks for company.
      Batch whole{.model = model};
      Batch& batch = size - placed >= batcher_->capacity(model) ? whole : lane.partFilled[model];
      const bool wasEmpty = batch.pieces.empty();
      const int64_t count = batcher_->place(batch, {ticket, placed, size - placed});
      placed += count;
      batch.latestArrival = Clock::now();
      if (wasEmpty) batch.firstArrival = batch.latestArrival;
      const bool closes = count == 0 || haste == Haste::kSendAtOnce || batcher_->isFull(batch);
      if (closes) lane.close(batch);
      if (closes || wasEmpty || isStoppable(ticket->options)) work_.notify_all();
      maxDepth_ = std::max(maxDepth_, depth());
    }
    if (hasRoom()) lane.room.notify_one();
  } catch (const std::bad_alloc&) {
    // Pieces that are already queued point at the caller's memory, so only the futures may tell.
    if (placed < size) finish({ticket, placed, size - placed}, std::current_exception());
  }
}

void Server::Lane::close(Batch& batch) {
  ring.push_back(std::move(batch));
  batch = {.model = ring.back().model};
}

std::size_t Server::Lane::depth() const {
  return blockedBatches + ring.size() +
         std::ranges::count_if(partFilled, [](const Batch& batch) { return !batch.pieces.empty(); });
}

Server::Lane& Server::laneOf(int priority) {
  Lane& lane = lanes_[priority];
  while (lane.partFilled.size() < signature().models().size())
    lane.partFilled.push_back({.model = lane.partFilled.size()});
  return lane;
}

bool Server::mayStart(int priority) const {
  return !settings_.reservesReplica || running_.empty() || running_.size() + 1 < replicas_.size() ||
         priority > std::ranges::min(running_);
}

bool Server::hasFullBatch() const {
  return std::ranges::any_of(lanes_,
                             [&](const auto& entry) { return !entry.second.ring.empty() && mayStart(entry.first); });
}

std::size_t Server::depth() const {
  std::size_t sum = 0;
  for (const auto& [priority, lane] : lanes_) sum += lane.depth();
  return sum;
}

Clock::time_point Server::dueTime(const Batch& partFilled) const {
  const auto cannotWait = [](const Piece& piece) {
    const RunOptions& options = piece.ticket->options;
    return options.priority > 0 || options.deadline || reasonToStop(options);
  };
  const Clock::time_point first = partFilled.firstArrival;
  if (settings_.afterFirstArrival.count() == 0 || closing_ || !replicas_.areUsable()) return first;
  if (std::ranges::any_of(partFilled.pieces, cannotWait)) return first;
  return std::min(later(first, settings_.afterFirstArrival),
                  later(partFilled.latestArrival, settings_.afterLatestArrival));
}

Batch* Server::earliestPartFilled(Lane& lane) const {
  Batch* earliest = nullptr;
  for (Batch& batch : lane.partFilled) {
    if (!batch.pieces.empty() && (earliest == nullptr || dueTime(batch) < dueTime(*earliest))) earliest = &batch;
  }
  return earliest;
}

bool Server::waitForWork(std::unique_lock<std::mutex>& lock) {
  while (!hasFullBatch()) {
    Clock::time_point due = Clock::time_point::max();
    bool hasWaitingBatch = false;
    for (auto& [priority, lane] : lanes_) {
      const Batch* next = mayStart(priority) ? earliestPartFilled(lane) : nullptr;
      if (next == nullptr) continue;
      due = std::min(due, dueTime(*next));
      hasWaitingBatch = true;
    }
    if (due <= Clock::now()) break;
    // Every batch is due by now. Any that may not start is left to the workers that are busy.
    if (closing_) return false;
    // Nothing else would notice that a request has been cancelled while it waits for company.
    if (stoppableTickets_ > 0 && hasWaitingBatch) due = std::min(due, Clock::now() + kSweepInterval);
    if (due == Clock::time_point::max()) {
      work_.wait(lock);
    } else {
      work_.wait_until(lock, due);
    }
  }
  return true;
}

std::optional<Batch> Server::take() {
  const Clock::time_point now = Clock::now();
  std::erase_if(lanes_, [](const auto& entry) { return entry.first != 0 && entry.second.depth() == 0; });
  for (auto& [priority, lane] : lanes_) {
    if (!mayStart(priority)) break;
    std::optional<Batch> batch;
    // An overdue batch keeps its place in the order, so that a stream of full ones cannot starve it.
    if (Batch* next = earliestPartFilled(lane);
        next != nullptr && dueTime(*next) <= (lane.ring.empty() ? now : lane.ring.front().latestArrival)) {
      batch = std::exchange(*next, {.model = next->model});
    } else if (!lane.ring.empty()) {
      batch = std::move(lane.ring.front());
      lane.ring.pop_front();
      lane.room.notify_one();
    } else {
      continue;
    }
    for (const Piece& piece : batch->pieces) piece.ticket->started = piece.ticket->started.value_or(now);
    running_.push_back(priority);
    return batch;
  }
  return std::nullopt;  // Another worker was quicker.
}

void Server::serve(Staging staging) {
  for (std::unique_lock lock(mutex_); waitForWork(lock); lock.lock()) {
    lock.unlock();
    serveOne(staging);
  }
}

void Server::serveOne(Staging& staging) {
  std::optional<Replicas::Lease> lease;
  std::exception_ptr fault;
  try {
    lease.emplace(replicas_.acquire());
  } catch (...) {
    fault = std::current_exception();
  }
  std::unique_lock lock(mutex_);
  const std::optional<Batch> batch = take();
  lock.unlock();
  if (!batch) return;

  const auto failures = lease ? runBatch(*lease, *batch, staging) : std::vector(batch->pieces.size(), fault);
  lease.reset();
  lock.lock();
  running_.erase(std::ranges::find(running_, batch->pieces.front().ticket->options.priority));
  lock.unlock();
  for (std::size_t index = 0; index < failures.size(); ++index) finish(batch->pieces[index], failures[index]);
}

std::vector<std::exception_ptr> Server::runBatch(Replicas::Lease& lease, const Batch& batch, Staging& staging) {
  std::vector failures(batch.pieces.size(), attempt(lease, batch, Padding::kFiller, staging));
  const bool hasOneSuspect = batch.pieces.size() == 1 && batcher_->fillOf(batch) == 1;
  if (!failures.front() || lease.hasFault() || hasOneSuspect) return failures;

  // Some value in the batch is bad. Halving the batch again and again finds the request that sent it in few runs.
  std::vector<std::span<const Piece>> suspects;
  const auto suspectHalves = [&](std::span<const Piece> pieces) {
    suspects.push_back(pieces.subspan(pieces.size() / 2));
    if (pieces.size() > 1) suspects.push_back(pieces.first(pieces.size() / 2));
  };
  for (suspectHalves(batch.pieces); !suspects.empty();) {
    const std::span<const Piece> pieces = suspects.back();
    suspects.pop_back();
    Batch part{.model = batch.model};
    // Oddly, first fit may need more rows for some of a pack's requests than for all of them.
    const bool fits = std::ranges::all_of(pieces, [&](const Piece& piece) { return batcher_->place(part, piece) > 0; });
    const std::exception_ptr failure = fits ? attempt(lease, part, Padding::kOwnValues, staging) : nullptr;
    if (pieces.size() > 1 && (failure || !fits)) {
      suspectHalves(pieces);
    } else {
      std::fill_n(failures.begin() + (pieces.data() - batch.pieces.data()), pieces.size(), failure);
    }
  }
  return failures;
}

std::exception_ptr Server::attempt(Replicas::Lease& lease, const Batch& batch, Padding padding, Staging& staging) {
  try {
    // Halving the batch then finds the request, as it does a bad one.
    for (const Piece& piece : batch.pieces) {
      if (std::exception_ptr reason = reasonToStop(piece.ticket->options)) return reason;
    }
    batcher_->gather(batch, padding, staging.memory.get(), staging.run);
    const Piece& first = batch.pieces.front();
    runWatched(lease, staging.run, batcher_->fillOf(batch), batch.pieces.size() == 1 ? first.ticket.get() : nullptr,
               first.first);
    batcher_->scatter(batch, staging.run);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

// A request's futures wait for the last of its pieces, even after a failure: until then its buffers are in use.
void Server::finish(const Piece& piece, const std::exception_ptr& failure) {
  Ticket& ticket = *piece.ticket;
  {
    const std::scoped_lock lock(mutex_);
    if (!ticket.failure) ticket.failure = failure;
    ticket.unfinished -= piece.count;
    if (ticket.unfinished > 0) return;
  }
  if (isStoppable(ticket.options)) --stoppableTickets_;
  if (!ticket.failure) ticket.deliverHeldOutputs();
  const Clock::time_point now = Clock::now();
  const RequestTracepoint times{ticket.submitted, ticket.started.value_or(now), now, ticket.size,
                                ticket.failure != nullptr};
  recorder_.noteRequest(times);
  ticket.results.deliver(ticket.failure, times);
}

RunnerStatistics Server::statistics() const {
  RunnerStatistics statistics = recorder_.statistics();
  const std::scoped_lock lock(mutex_);
  statistics.queueDepth = depth();
  statistics.maxQueueDepth = maxDepth_;
  return statistics;
}

std::shared_ptr<const popef::Model> snapshotOf(const std::shared_ptr<Executable>& executable) {
  if (!executable) fail("a runner needs an Executable, but got a null pointer");
  return std::make_shared<popef::Model>(*executable->getPopefModel());
}

}  // namespace poprt::runtime::detail
