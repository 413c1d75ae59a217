#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace poprt::base {

/// This process's own T, made on first use and never destroyed, since the host's static objects may need it as they
/// end.
///
/// The child of a fork() gets a new one. Its parent's may count threads that the child lacks, or be locked by one.
template <typename T>
T& perProcess() {
  static std::atomic<T*> instance = nullptr;
  T* existing = instance;
  if (existing != nullptr) return *existing;
  // Twice does no harm. Once would need a static's guard, which a fork could leave locked.
  ::pthread_atfork(nullptr, nullptr, [] { instance = nullptr; });
  auto made = std::make_unique<T>();
  return instance.compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

/// A lock for the global state of type Guarded, which the child of a fork() finds unlocked.
template <typename Guarded, typename Mutex>
Mutex& perProcessMutex() {
  struct Own : Mutex {};
  return perProcess<Own>();
}

}  // namespace poprt::base
