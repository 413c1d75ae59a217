#pragma once

#include "poprt/runtime/detail/signature.hpp"
#include "poprt/runtime/host_tensor.hpp"
#include "runtime/program/program.hpp"

namespace poprt::runtime::detail {

/// The shapes of a request's tensors, in the model's order.
struct RequestShapes {
  std::vector<program::Shape> inputs;
  std::vector<program::Shape> outputs;
};

/// Sizes the outputs of a model with open axes from a request's inputs, before the request is queued.
class OpenShapes {
 public:
  OpenShapes(program::Program program, Signature::Model tensors)
      : program_(std::move(program)), tensors_(std::move(tensors)) {}

  /// `inputs` has each of the model's. Throws if one does not suit its declaration, or an output has no valid shape.
  /// The device checks the steps in between.
  RequestShapes of(const InputTensors& inputs) const;

 private:
  [[noreturn]] void refuseUnequalAxes(std::size_t input, std::size_t axis) const;

  program::Program program_;
  Signature::Model tensors_;
};

}  // namespace poprt::runtime::detail
