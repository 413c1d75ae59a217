#include "poprt/python/gil.hpp"

#include <pthread.h>
#include <unistd.h>

#include <thread>

namespace poprt::python {
namespace {

std::atomic<pthread_t> mainThread;
std::atomic<uint64_t> forks = 0;
thread_local bool handlesSignal = false;

// Before 3.14, Python ends a thread that asks for the GIL during its exit by unwinding it, and that aborts the process
// in a destructor. So the exit waits for the threads that have asked, and from then on no other does.
std::atomic<bool> isExiting = false;
std::atomic<int> threadsAsking = 0;

void takeGil(PyThreadState* state) {
  ++threadsAsking;
  if (isExiting && !WithoutGil::isOnMainThread()) {
    --threadsAsking;
    while (true) ::pause();
  }
  PyEval_RestoreThread(state);
  --threadsAsking;
}

}  // namespace

void watchInterpreter() {
  mainThread = nb::cast<pthread_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  ::pthread_atfork(nullptr, nullptr, [] {
    mainThread = ::pthread_self();
    threadsAsking = 0;
    ++forks;
  });
  // Another handler may still need its threads. Python drops the handlers' arguments once all of them have run.
  static std::atomic<bool> handlersHaveRun = false;
  const nb::capsule afterHandlers(&handlersHaveRun, [](void* /*flag*/) noexcept {
    if (!handlersHaveRun) return;  // They have only been cleared, as multiprocessing does in a child.
    isExiting = true;
    const nb::gil_scoped_release released;
    while (threadsAsking > 0) std::this_thread::yield();
  });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([](nb::handle) { handlersHaveRun = true; }),
                                                  afterHandlers);
}

uint64_t forkCount() { return forks; }

WithoutGil::~WithoutGil() { takeGil(state_); }

bool WithoutGil::isOnMainThread() { return ::pthread_self() == mainThread; }

bool WithoutGil::isInHandler() { return handlesSignal; }

bool WithoutGil::isInterrupted() {
  if (isInterrupted_ || !isOnMainThread() || std::chrono::steady_clock::now() < nextCheck_) return isInterrupted_;
  takeGil(state_);
  const bool wasHandling = std::exchange(handlesSignal, true);
  if (PyErr_CheckSignals() != 0) {
    interruption_ = std::make_exception_ptr(nb::python_error());
    isInterrupted_ = true;
  }
  handlesSignal = wasHandling;
  state_ = PyEval_SaveThread();
  nextCheck_ = std::chrono::steady_clock::now() + kCheckInterval;
  return isInterrupted_;
}

void WithoutGil::rethrowInterruption() const {
  if (isInterrupted_) std::rethrow_exception(interruption_);
}

}  // namespace poprt::python
