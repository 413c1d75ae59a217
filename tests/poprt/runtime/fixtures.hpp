// A model whose rows are easy to tell apart, and a device that a test can watch and hold up.
#pragma once

#include <condition_variable>
#include <numeric>
#include <thread>

#include "runtime/base/parallel.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {

using namespace runtime;               // NOLINT(google-build-using-namespace)
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

template <typename T>
TensorMemoryView viewOf(std::vector<T>& values) {
  return {values.data(), values.size() * sizeof(T)};
}

/// Four rows of y = 1,000,000 / divisor + x. A divisor of 0, as in a row of zeros, fails the batch.
inline std::shared_ptr<Executable> rowModel() {
  static const auto kModel = Compiler::compile(onnxModel(R"(
    g (int64[4] x, int64[4] divisor) => (int64[4] y) <int64 million = {1000000}> {
      part = Div(million, divisor)
      y = Add(part, x)
    })"),
                                               {});
  return kModel;
}

/// A request to that model.
struct Rows {
  explicit Rows(int64_t count, int64_t first = 0) : x(count), divisor(count, 1'000'000), y(count, -1) {
    std::iota(x.begin(), x.end(), first);
  }

  InputMemoryView inputs() { return {{"x", viewOf(x)}, {"divisor", viewOf(divisor)}}; }
  OutputMemoryView outputs() { return {{"y", viewOf(y)}}; }

  void run(auto& runner) { runner.execute(inputs(), outputs()); }
  Rows& send(auto& runner) {
    future = runner.executeAsync(inputs(), outputs()).at("y");
    return *this;
  }

  bool isRight() const {
    return std::ranges::equal(y, x, [](int64_t got, int64_t given) { return got == given + 1; });
  }
  bool succeeds() const { return future.get().data == y.data() && isRight(); }
  bool isStillWaiting() const { return future.wait_for(30ms) == std::future_status::timeout; }

  std::vector<int64_t> x;
  std::vector<int64_t> divisor;
  std::vector<int64_t> y;
  std::shared_future<TensorMemoryView> future;
};

/// A user's own device, which passes everything on to a simulated one.
class WatchedDevice final : public model_runtime::Device {
 public:
  std::string ipuVersion() const override { return inner_->ipuVersion(); }
  int64_t numIpus() const override { return inner_->numIpus(); }
  void load(std::shared_ptr<const popef::Model> model) override { inner_->load(model); }
  void unload() noexcept override { inner_->unload(); }
  void reset() override { inner_->reset(); }
  int64_t cycleCount() const override { return inner_->cycleCount(); }

  void run(const model_runtime::Batch& batch) override {
    std::unique_lock lock(mutex_);
    threads_.push_back(std::this_thread::get_id());
    changed_.notify_all();
    changed_.wait(lock, [this] { return !held_; });
    threadsOfLatestBatch_ = base::threadCount();
    inner_->run(batch);
  }

  int threadsOfLatestBatch() const { return threadsOfLatestBatch_; }

  /// While it is held, a batch starts but does not end.
  void hold(bool held = true) {
    const std::scoped_lock lock(mutex_);
    held_ = held;
    changed_.notify_all();
  }

  /// Waits until this many batches have started, and returns the thread of the last of them.
  std::thread::id awaitBatch(std::size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return threads_.size() >= count; });
    return threads_[count - 1];
  }

 private:
  std::shared_ptr<model_runtime::Device> inner_ = DeviceManager().getDevice(1)->device();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread::id> threads_;
  bool held_ = false;
  int threadsOfLatestBatch_ = 0;
};

struct Watched {
  std::shared_ptr<WatchedDevice> watcher = std::make_shared<WatchedDevice>();
  std::shared_ptr<Device> device = std::make_shared<Device>(watcher);

  WatchedDevice* operator->() const { return watcher.get(); }
};

}  // namespace poprt::test
