// oneTBB is prebuilt, so ThreadSanitizer cannot see how it hands a task from one thread to another. This file is
// therefore compiled without the sanitizer, and tells it about that one ordering by hand. It holds nothing else.
#include "runtime/base/thread_pool.hpp"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#ifdef POPRT_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>

// oneTBB's own allocations, and the count of an exception's references, are synchronised in prebuilt code.
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libtbb.so.12\n"
         "race:std::__exception_ptr::exception_ptr::_M_release\n"
         "race:__gxx_dependent_exception_cleanup\n";
}
#endif

namespace poprt::base {
namespace {

#ifdef POPRT_THREAD_SANITIZER
void happensBefore(void* event) { __tsan_release(event); }
void happensAfter(void* event) { __tsan_acquire(event); }
#else
void happensBefore(void* /*event*/) {}
void happensAfter(void* /*event*/) {}
#endif

}  // namespace

int availableCpus() { return tbb::info::default_concurrency(); }

void enqueue(PoolTask& task, int threads) {
  static auto& arena = *new tbb::task_arena(threads);  // Never destroyed: static runners may outlast it.
  happensBefore(&task);
  arena.enqueue([&task] {
    happensAfter(&task);
    task.run();
  });
}

}  // namespace poprt::base
