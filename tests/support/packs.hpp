#pragma once

#include "poprt/runtime/pack_runner.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {

/// A request to a PackRunner, with its inputs in the model's order.
class Sequence {
 public:
  Sequence(const runtime::PackRunner& runner, int64_t length, std::vector<Array> given) : arrays(std::move(given)) {
    for (const runtime::InputDesc& desc : runner.getRequestInputs(length)) {
      const popef::io::Bytes& bytes = bytes_.emplace_back(arrays.at(bytes_.size()).evaluate());
      inputs[desc.name] = {bytes.data(), bytes.size()};
    }
    for (const runtime::OutputDesc& desc : runner.getRequestOutputs(length)) {
      const auto memory = popef::io::allocate(desc.sizeInBytes);
      outputs[desc.name] = {memory.get(), static_cast<uint64_t>(desc.sizeInBytes)};
      results_.emplace_back(TensorType{desc.dataType, desc.shape}, popef::io::Bytes(memory, desc.sizeInBytes));
    }
  }

  /// Seeded values, and ones in the mask.
  static Sequence random(const runtime::PackRunner& runner, Random& random, int64_t length) {
    std::vector<Array> arrays;
    for (const runtime::InputDesc& desc : runner.getRequestInputs(length)) {
      const TensorType type{desc.dataType, desc.shape};
      arrays.push_back(desc.name == runner.getConfig().maskName ? Array::of(type, std::vector(length, 1))
                                                                : randomArray(random, type));
    }
    return {runner, length, arrays};
  }

  void send(runtime::PackRunner& runner) { futures_ = runner.executeAsync(inputs, outputs); }

  const std::vector<Array>& results() const {
    for (const auto& [name, future] : futures_) future.get();
    return results_;
  }

  std::vector<Array> arrays;
  runtime::InputMemoryView inputs;
  runtime::OutputMemoryView outputs;

 private:
  std::vector<popef::io::Bytes> bytes_;
  std::vector<Array> results_;
  runtime::OutputFutureMemoryView futures_;
};

/// Packs go out only when they are full, or when the runner is destroyed.
inline runtime::PackRunnerConfig patient() { return runtime::PackRunnerConfig(INT32_MAX); }

/// Sends the requests in order, and then ends the runner.
inline void serveAll(runtime::PackRunner runner, std::vector<Sequence>& requests) {
  for (Sequence& request : requests) request.send(runner);
}

}  // namespace poprt::test
