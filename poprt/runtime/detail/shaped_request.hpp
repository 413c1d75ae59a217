// Checks the tensors of ModelRunner::run against the model, and sizes their outputs.
#pragma once

#include "poprt/runtime/detail/batcher.hpp"
#include "poprt/runtime/detail/output_pool.hpp"
#include "poprt/runtime/host_tensor.hpp"
#include "runtime/program/sizes.hpp"

namespace poprt::runtime::detail {

/// A batcher that also takes tensors with shapes.
class ShapedBatcher : public Batcher {
 public:
  struct Measured {
    Request request;                                          // It has no buffers yet.
    std::optional<std::vector<program::Shape>> outputShapes;  // Nothing if only the run can tell.
  };

  /// `inputs` has each of the model's. Throws, with the tensor's name, if their types do not suit it.
  virtual Measured measure(std::size_t model, const InputTensors& inputs) const = 0;

  /// If the request may span batches, gives it memory of its own for the outputs, to be copied at its end.
  virtual void holdBackOutputs(Request& request) const = 0;

  /// Whether the output is a cache that extends the input, and may lie where that does. They count through `all()`.
  virtual bool extendsInPlace(std::size_t /*input*/, std::size_t /*output*/) const { return false; }

  const std::shared_ptr<OutputPool> outputPool = std::make_shared<OutputPool>();
};

struct ShapedRequest {
  Request request;
  OutputTensors outputs;  // What the request writes into. It may be moved, but not copied.
};

/// Throws unless the memory is what the tensor's type takes.
void checkMemory(const std::string& input, const HostTensorView& given);

/// Throws, with the tensor's name, before it allocates anything. An output that has the name and the type of one of the
/// `caches` is written into that.
ShapedRequest acceptShaped(const ShapedBatcher& batcher, const InputTensors& inputs, const OutputMemoryView& buffers,
                           const RunOptions& options, const OutputTensors& caches = {});

}  // namespace poprt::runtime::detail
