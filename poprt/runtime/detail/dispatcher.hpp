#pragma once

#include "poprt/runtime/detail/replicas.hpp"
#include "poprt/runtime/detail/signature.hpp"
#include "runtime/base/per_process.hpp"

namespace poprt::runtime::detail {

/// Takes a DeviceRunner's requests to its devices: through a queue, or on the caller's own thread.
class Dispatcher : public std::enable_shared_from_this<Dispatcher> {
 public:
  Dispatcher() = default;
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  virtual ~Dispatcher() = default;

  virtual void execute(const InputMemoryView& inputs, const OutputMemoryView& outputs) = 0;
  virtual OutputFutureMemoryView executeAsync(const InputMemoryView& inputs, const OutputMemoryView& outputs) = 0;

  virtual const Signature& signature() const = 0;
  virtual Replicas& replicas() = 0;
  virtual RunnerStatistics statistics() const = 0;

  /// Its runner is gone. It lives on only while some stream's call does.
  virtual void retire() {}

  /// Whether it was made by the parent of this process, before fork().
  bool isInherited() const { return maker_ != &base::perProcess<Process>(); }

 private:
  struct Process {};
  const Process* maker_ = &base::perProcess<Process>();
};

}  // namespace poprt::runtime::detail
