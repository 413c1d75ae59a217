// How requests become batches. The Server owns time and threads; a Batcher owns the layout of the bytes.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "poprt/device.hpp"
#include "poprt/runtime/detail/results.hpp"
#include "poprt/runtime/detail/signature.hpp"
#include "poprt/runtime/run_options.hpp"

namespace poprt::runtime::detail {

using Clock = std::chrono::steady_clock;

struct Request {
  model_runtime::Batch buffers;        // The caller's.
  int64_t size = 0;                    // In the batcher's unit, such as rows.
  std::vector<int64_t> paddedLengths;  // For a pack: the tokens that each input holds, with any padding.
  double load = 0;                     // For an open model: its share of the most that a batch should hold.
  RunOptions options;

  /// Memory that stands in for one of the caller's outputs until the whole request has succeeded.
  struct HeldOutput {
    std::shared_ptr<std::byte> memory;
    std::size_t size = 0;
    void* destination = nullptr;
  };
  std::vector<HeldOutput> heldBack;

  void deliverHeldOutputs() const {
    for (const HeldOutput& output : heldBack)
      std::copy_n(output.memory.get(), output.size, static_cast<std::byte*>(output.destination));
  }
};

/// A request in the queue.
struct Ticket : Request {
  Clock::time_point submitted;
  std::optional<Clock::time_point> started;
  int64_t unfinished = 0;  // Units.
  std::exception_ptr failure;
  Results results;
};

/// `count` units of a request from `first` on, and where they start in their batch.
struct Piece {
  std::shared_ptr<Ticket> ticket;
  int64_t first = 0;
  int64_t count = 0;
  int64_t slot = 0;
};

struct Batch {
  std::size_t model = 0;
  std::vector<Piece> pieces;
  int64_t used = 0;              // The sum of their counts.
  std::vector<int64_t> rowEnds;  // Of a pack: how far each row that is in use is filled.
  double load = 0;               // The sum of their requests'.
  Clock::time_point firstArrival;
  Clock::time_point latestArrival;
};

/// What fills the places of a batch that no request has taken. Filler can make a model fail, as a division by zero
/// does. Copies of a request's own values cannot, unless the request is at fault.
enum class Padding { kFiller, kOwnValues };

class Batcher {
 public:
  virtual ~Batcher() = default;

  virtual const Signature& signature() const = 0;

  /// Throws if the views do not suit the model.
  virtual Request accept(const InputMemoryView& inputs, const OutputMemoryView& outputs) const = 0;

  /// The units in a batch.
  virtual int64_t capacity(std::size_t model) const = 0;

  /// Whether the request's own buffers are exactly one batch.
  virtual bool isOneBatch(const Request& request) const = 0;

  /// Adds as much of the piece as fits, and returns its count. An empty batch always takes some.
  virtual int64_t place(Batch& batch, Piece piece) const = 0;
  virtual bool isFull(const Batch& batch) const = 0;

  /// The share of the batch that is not padding.
  virtual double fillOf(const Batch& batch) const {
    return static_cast<double>(batch.used) / static_cast<double>(capacity(batch.model));
  }

  /// The memory that `gather` needs.
  virtual int64_t stagingBytes() const = 0;

  /// Points `run` at the batch's inputs and at room for its outputs: in `staging`, or in place where that will do.
  virtual void gather(const Batch& batch, Padding padding, std::byte* staging, model_runtime::Batch& run) const = 0;

  /// Hands the outputs of that run to the requests.
  virtual void scatter(const Batch& batch, const model_runtime::Batch& run) const = 0;
};

}  // namespace poprt::runtime::detail
