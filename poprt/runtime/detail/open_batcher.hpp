#pragma once

#include "poprt/runtime/detail/shaped_request.hpp"
#include "poprt/runtime/runtime_config.hpp"
#include "runtime/cpu/analysis.hpp"

namespace poprt::runtime::detail {

/// Batches whole requests to a model with open axes, whatever their shapes. The device keeps them apart, so there is
/// no padding, and nothing to prove about the model. What bounds a batch is the size of its tensors. With
/// control steps, each request goes its own way, and so runs alone.
class OpenBatcher final : public ShapedBatcher {
 public:
  OpenBatcher(const std::shared_ptr<const popef::Model>& archive, const RuntimeConfig& config);

  const Signature& signature() const override { return signature_; }
  Request accept(const InputMemoryView& inputs, const OutputMemoryView& outputs) const override;
  int64_t capacity(std::size_t /*model*/) const override { return kMostRequests; }
  bool isOneBatch(const Request& /*request*/) const override { return true; }
  int64_t place(Batch& batch, Piece piece) const override;
  bool isFull(const Batch& batch) const override { return batch.used == kMostRequests || batch.load >= 1; }
  double fillOf(const Batch& /*batch*/) const override { return 1; }
  int64_t stagingBytes() const override { return 0; }
  void gather(const Batch& batch, Padding padding, std::byte* staging, model_runtime::Batch& run) const override;
  void scatter(const Batch& /*batch*/, const model_runtime::Batch& /*run*/) const override {}

  /// The device checks the steps between the inputs and the outputs.
  Measured measure(std::size_t model, const InputTensors& inputs) const override;
  void holdBackOutputs(Request& /*request*/) const override {}
  bool extendsInPlace(std::size_t input, std::size_t output) const override;

 private:
  static constexpr int64_t kMostRequests = 256;

  std::vector<program::Shape> sizeOutputs(const program::Shape& registers) const;
  double loadOf(program::Dimensions registers) const;

  Signature signature_;
  std::vector<std::string> inputNames_;
  uint64_t maxRequestBytes_;
  int64_t maxRows_;
  program::Program program_;
  bool runsAlone_;
  cpu::Analysis analysis_;
  std::vector<double> loadPerElement_;  // For each kind of tensor.
};

}  // namespace poprt::runtime::detail
