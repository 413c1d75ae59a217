#pragma once

#include "poprt/runtime/detail/shaped_request.hpp"
#include "poprt/runtime/runtime_config.hpp"

namespace poprt::runtime::detail {

/// Batches by the rows of RuntimeConfig::batchingDim. Without it, a row is a whole batch.
class RowBatcher final : public ShapedBatcher {
 public:
  RowBatcher(const popef::Metadata& metadata, const RuntimeConfig& config);

  /// Lets requests share the batches of each model whose rows cannot change one another. Until then, none do.
  void studyProgram(const std::shared_ptr<const popef::Model>& archive);

  const Signature& signature() const override { return signature_; }
  Request accept(const InputMemoryView& inputs, const OutputMemoryView& outputs) const override;
  int64_t capacity(std::size_t model) const override { return models_[model].rows; }
  bool isOneBatch(const Request& request) const override { return request.size == capacity(request.buffers.model); }
  int64_t place(Batch& batch, Piece piece) const override;
  bool isFull(const Batch& batch) const override;
  int64_t stagingBytes() const override { return stagingBytes_; }
  void gather(const Batch& batch, Padding padding, std::byte* staging, model_runtime::Batch& run) const override;
  void scatter(const Batch& batch, const model_runtime::Batch& run) const override;
  Measured measure(std::size_t model, const InputTensors& inputs) const override;
  void holdBackOutputs(Request& request) const override;

 private:
  /// A tensor as [outer, rows, inner bytes].
  struct Layout {
    int64_t outer = 1;
    int64_t innerBytes = 0;
    int64_t stagingOffset = 0;
    std::vector<char> filler;  // One row, one batch, or nothing for zeros.

    int64_t rowBytes() const { return outer * innerBytes; }
  };
  struct Model {
    int64_t rows = 1;
    bool sharesBatches = false;
    bool padsWithCopies = false;
    std::optional<std::string> whyNoPadding;  // The node that would mix it into the answer.
    std::vector<Layout> inputs;
    std::vector<Layout> outputs;
  };

  Model layOut(const Signature::Model& tensors);
  void keepFillers(const std::pair<InputMemoryView, OutputMemoryView>& flushByName);
  int64_t countRows(std::size_t model, const InputMemoryView& inputs) const;
  int64_t countRows(std::size_t model, const InputTensors& inputs) const;

  /// Throws if the request would leave a batch part-filled, and the padding could change its answer.
  void checkPadding(const Request& request) const;
  void pad(const Batch& batch, Padding padding, const Layout& layout, std::byte* staged) const;

  /// Whether the device can use the request's own buffer.
  bool staysInPlace(const Batch& batch, const Layout& layout) const;

  Signature signature_;
  std::optional<std::size_t> axis_;
  uint64_t maxRequestBytes_;
  int64_t stagingBytes_ = 0;
  std::vector<Model> models_;
};

}  // namespace poprt::runtime::detail
