#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>

#include "poprt/python/bindings.hpp"

namespace poprt::python {

/// Call once, on importing. It lets the rest of this file follow forks and the interpreter's exit.
void watchInterpreter();

/// How many forks lie between the first process and this one.
uint64_t forkCount();

/// Releases the GIL while it lives. A daemon thread that wants it back while the interpreter exits waits for ever.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

  /// Whether signals can be handled here. Python handles them on its main thread alone.
  static bool isOnMainThread();

  /// Whether a signal's handler has raised, as that of Ctrl-C does. Any thread may ask, as often as it likes. The main
  /// one takes the GIL now and then to run the handlers.
  bool isInterrupted();

  /// Whether this thread is within such a handler.
  static bool isInHandler();

  /// Throws what the handler raised, if one has.
  void rethrowInterruption() const;

 private:
  static constexpr std::chrono::milliseconds kCheckInterval{50};

  PyThreadState* state_;
  std::chrono::steady_clock::time_point nextCheck_ = std::chrono::steady_clock::now() + kCheckInterval;
  std::atomic<bool> isInterrupted_ = false;
  std::exception_ptr interruption_;
};

}  // namespace poprt::python
