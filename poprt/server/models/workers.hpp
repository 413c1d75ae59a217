#pragma once

#include <functional>
#include <memory>

namespace poprt::server {

/// Threads that take tasks in order. The destructor finishes them all.
class Workers {
 public:
  explicit Workers(int threads);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  /// The task may not throw.
  void post(std::function<void()> task);

 private:
  struct Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace poprt::server
