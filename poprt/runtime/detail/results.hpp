#pragma once

#include <optional>

#include "poprt/runtime/completion.hpp"

namespace poprt::runtime::detail {

/// The promises behind one request's futures, or its handler.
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

  void promise(OutputTensors tensors, CompletionHandler done) { handler_.emplace(std::move(done), std::move(tensors)); }

  /// Gives each future its value, or else the failure.
  void deliver(const std::exception_ptr& failure, const RequestTracepoint& times) {
    if (handler_) {
      auto [done, tensors] = std::move(*handler_);
      return done({failure, failure ? OutputTensors() : std::move(tensors), times});
    }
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
  std::optional<std::pair<CompletionHandler, OutputTensors>> handler_;
};

}  // namespace poprt::runtime::detail
