#pragma once

#include <optional>

#include "poprt/runtime/host_tensor.hpp"

namespace poprt::runtime::detail {

/// The promises behind one request's futures.
class Results {
 public:
  OutputFutureMemoryView promise(const std::vector<OutputDesc>& outputs, const OutputMemoryView& views) {
    OutputFutureMemoryView futures;
    for (const OutputDesc& output : outputs) {
      auto& [promise, view] = views_.emplace_back(std::promise<TensorMemoryView>(), views.at(output.name));
      futures[output.name] = promise.get_future();
    }
    return futures;
  }

  /// Holds the tensors while they are written, so that the caller may drop the future.
  std::future<OutputTensors> promise(OutputTensors tensors) {
    return tensors_.emplace(std::promise<OutputTensors>(), std::move(tensors)).first.get_future();
  }

  /// Gives each future its value, or else the failure.
  void deliver(const std::exception_ptr& failure) {
    const auto keep = [&](auto& promised) {
      auto& [promise, value] = promised;
      failure ? promise.set_exception(failure) : promise.set_value(std::move(value));
    };
    for (auto& view : views_) keep(view);
    if (tensors_) keep(*tensors_);
  }

 private:
  template <typename Value>
  using Promised = std::pair<std::promise<Value>, Value>;

  std::vector<Promised<TensorMemoryView>> views_;
  std::optional<Promised<OutputTensors>> tensors_;
};

}  // namespace poprt::runtime::detail
