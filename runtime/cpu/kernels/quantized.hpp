// What the kernels of a quantised product share.
#pragma once

#include "runtime/cpu/kernels/block_functions.hpp"
#include "runtime/cpu/kernels/prepare.hpp"
#include "runtime/cpu/simd/quantized.hpp"

namespace poprt::kernels {

/// The types of a product, and how to find its parts in the memory of a run.
struct QuantizedOperands {
  using Product = program::QuantizedProduct;

  QuantizedOperands(const Product& product, OperandTypes operands, const TensorType& result);

  /// Throws if an owner is not in the tables.
  simd::SumsFinish finishFor(const Buffers& buffers) const;

  /// For a block whose sums have been finished.
  void activate(const Buffers& buffers, program::Range someRows, program::Range part) const;

  simd::ByteImage imageOf(const Buffers& buffers, int64_t item) const;

  Product product;
  TensorType input;
  TensorType result;
  int64_t columns;
  int64_t rows;
  int64_t offsetRows;  // 0 if it is not a table.
  int64_t scaleRows;
  DataType residualElement;
  BlockFunction activation;
};

/// Whether Winograd's product is exact and faster for it, on this processor.
bool suitsByteTiles(const QuantizedOperands& operands);
Kernel prepareByteTiles(const QuantizedOperands& operands);

}  // namespace poprt::kernels
