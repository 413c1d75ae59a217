#pragma once

#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::runtime::detail {

/// The promises behind one request's futures.
class Results {
 public:
  OutputFutureMemoryView promise(const std::vector<OutputDesc>& outputs, const OutputMemoryView& views) {
    OutputFutureMemoryView futures;
    for (const OutputDesc& output : outputs) {
      auto& [promise, view] = promised_.emplace_back(std::promise<TensorMemoryView>(), views.at(output.name));
      futures[output.name] = promise.get_future();
    }
    return futures;
  }

  /// Gives each future its view, or else the failure.
  void deliver(const std::exception_ptr& failure) {
    for (auto& [promise, view] : promised_) {
      if (failure) {
        promise.set_exception(failure);
      } else {
        promise.set_value(view);
      }
    }
  }

 private:
  std::vector<std::pair<std::promise<TensorMemoryView>, TensorMemoryView>> promised_;
};

}  // namespace poprt::runtime::detail
