// What a runner's `submit` gives back.
#pragma once

#include <exception>
#include <functional>

#include "poprt/runtime/host_tensor.hpp"
#include "poprt/runtime/statistics.hpp"

namespace poprt::runtime {

/// A runner's `submit` found no room in the queue. Nothing was queued.
class QueueFullError : public Error {
 public:
  using Error::Error;
};

/// How a request that was submitted has ended.
struct Completion {
  std::exception_ptr failure;  ///< What `run` would have thrown. There are no outputs then.
  OutputTensors outputs;
  RequestTracepoint times;
};

/// Called once: on a thread that runs batches, or within `submit`. So it must be quick, and may not throw, wait for the
/// runner, or destroy it.
using CompletionHandler = std::function<void(Completion)>;

}  // namespace poprt::runtime
