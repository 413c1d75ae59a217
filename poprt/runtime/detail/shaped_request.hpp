// Checks the tensors of ModelRunner::run against the model, and sizes their outputs.
#pragma once

#include "poprt/runtime/detail/row_batcher.hpp"
#include "poprt/runtime/host_tensor.hpp"

namespace poprt::runtime::detail {

struct ShapedRequest {
  Request request;
  OutputTensors outputs;  // What the request writes into.
};

/// Throws, with the tensor's name, before it allocates anything.
ShapedRequest acceptShaped(const RowBatcher& batcher, const InputTensors& inputs, const OutputMemoryView& buffers);

}  // namespace poprt::runtime::detail
