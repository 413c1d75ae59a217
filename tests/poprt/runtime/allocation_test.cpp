#include <atomic>
#include <cstdlib>

#include "tests/support/models.hpp"

namespace {

std::atomic<std::size_t> allocatedBytes = 0;

}  // namespace

// The aligned form is the one that tensor memory comes from.
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  allocatedBytes += size;
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(sizeof(void*), static_cast<std::size_t>(alignment)), size) != 0)
    throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t size) { return operator new(size, std::align_val_t{alignof(std::max_align_t)}); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(size); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

namespace poprt::test {
namespace {

TEST(ModelRunner, ARequestAllocatesNoTensorMemory) {
  runtime::ModelRunner runner("tests/archives/version_1.popef");  // It has a step of each primitive.
  const runtime::TensorMemory input(runner.getExecuteInputs().at(0).sizeInBytes);
  runtime::TensorMemory output(runner.getExecuteOutputs().at(0).sizeInBytes);
  const runtime::InputMemoryView inputs{{"image", input.getView()}};
  const runtime::OutputMemoryView outputs{{"result", output.getView()}};
  runner.execute(inputs, outputs);  // Starts the threads.

  const std::size_t before = allocatedBytes;
  ASSERT_GT(before, input.dataSizeBytes);
  runner.execute(inputs, outputs);
  EXPECT_EQ(allocatedBytes - before, 2 * sizeof(void*));  // The lists of the input's and the output's addresses.
}

}  // namespace
}  // namespace poprt::test
