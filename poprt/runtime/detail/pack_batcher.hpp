#pragma once

#include "poprt/runtime/detail/batcher.hpp"
#include "poprt/runtime/detail/pack_layout.hpp"

namespace poprt::runtime::detail {

/// Packs whole requests into rows of tokens. For lengths 3, 2, 4 and 2 in two rows of 8, a hand-prepared model gets:
///
///                           mask                                    unpack info
///   across rows             1 1 1 2 2 3 3 3 | 3 4 4 0 0 0 0 0       3 2 4 2 0
///   single row              1 1 1 2 2 0 0 0 | 1 1 1 1 2 2 0 0       3 5 4 4 0
///   with one delimiter      1 1 1 0 2 2 0 0 | 1 1 1 1 0 2 2 0       4 4 5 3 0
///
/// An automatic model needs no rows. They decide which requests share a pack, and it gets the tokens end to end.
class PackBatcher final : public Batcher {
 public:
  PackBatcher(const popef::Metadata& metadata, const PackRunnerConfig& config)
      : layout_(metadata, config), signature_(layout_.signature()) {}

  const PackLayout& layout() const { return layout_; }

  const Signature& signature() const override { return signature_; }
  Request accept(const InputMemoryView& inputs, const OutputMemoryView& outputs) const override;
  int64_t capacity(std::size_t /*model*/) const override { return layout_.rows * layout_.rowLength; }
  bool isOneBatch(const Request& /*request*/) const override { return false; }
  int64_t place(Batch& batch, Piece piece) const override;
  bool isFull(const Batch& batch) const override { return !findSlot(batch, 1); }
  int64_t stagingBytes() const override { return layout_.stagingBytes; }
  void gather(const Batch& batch, Padding padding, std::byte* staging, model_runtime::Batch& run) const override;
  void scatter(const Batch& batch, const model_runtime::Batch& run) const override;

  /// The length with and without padding.
  std::pair<int64_t, int64_t> lengthsOf(const InputMemoryView& inputs) const;

 private:
  std::optional<int64_t> findSlot(const Batch& batch, int64_t length) const;

  /// Where each piece's tokens start on the device.
  std::vector<int64_t> startsOf(const Batch& batch) const;

  /// The elements of an input that the runner makes up.
  std::vector<int64_t> tableFor(const PackedTensor& tensor, const Batch& batch,
                                const std::vector<int64_t>& starts) const;

  PackLayout layout_;
  Signature signature_;
};

/// Writes whole numbers as elements of a type, at any alignment.
void storeNumbers(const std::vector<int64_t>& numbers, popef::DataType type, std::byte* to);

}  // namespace poprt::runtime::detail
