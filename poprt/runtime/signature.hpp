#pragma once

#include <vector>

#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::runtime::detail {

/// A request's buffers, in the model's order.
struct Request {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
};

/// The tensors that a model takes and gives.
class Signature {
 public:
  /// `strict` is RuntimeConfig::validateIOParams.
  Signature(const popef::Metadata& metadata, bool strict);

  const std::vector<InputDesc>& inputs() const { return inputs_; }
  const std::vector<OutputDesc>& outputs() const { return outputs_; }

  /// Throws if the views do not suit the model.
  Request match(const InputMemoryView& inputs, const OutputMemoryView& outputs) const;

 private:
  std::vector<InputDesc> inputs_;
  std::vector<OutputDesc> outputs_;
  bool strict_;
};

}  // namespace poprt::runtime::detail
