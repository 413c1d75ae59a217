// Weights of 4 or 8 bits, with a scale for each block. They stay packed.
#include <algorithm>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// The codes in the bytes of the last axis, the first in the lowest bits, as far as `count`.
Value unpackCodes(Builder& graph, Value bytes, int64_t bits, int64_t count) {
  const int64_t perByte = 8 / bits;
  const int64_t last = graph.typeOf(bytes).rank() - 1;
  Sizes shape = graph.shapeOf(bytes);
  shape.push_back(1);
  const Value shifts = graph.cast(graph.ramp(1, 0, perByte, bits), DataType::U8);
  const Value codes =
      graph.apply(kAnd, graph.apply(kShiftRight, {graph.reshape(bytes, shape), shifts}), (1 << bits) - 1);
  shape.erase(last + 1);
  shape.set(last, shape.at(last) * perByte);
  return graph.slice(graph.reshape(codes, shape), last, 0, count);
}

/// [columns, n, ...] -> [panels, n, 16, ...]
Value inPanels(Builder& graph, Value byColumn) {
  Sizes shape = graph.shapeOf(byColumn);
  Sizes after(std::ssize(shape), 0);
  after.set(0, roundUp(shape[0], kPanelWidth) - shape[0]);
  const Value padded = graph.pad(byColumn, Sizes(std::ssize(shape), 0), after, graph.scalarLike(byColumn, 0));
  shape.set(0, ceilDiv(shape[0], kPanelWidth));
  shape.insert(1, kPanelWidth);
  return graph.moveAxis(graph.reshape(padded, shape), 1, 2);
}

/// Scales that come from bfloat16 weights have nothing in their lower halves, and reading those would cost a token a
/// tenth.
Value halvedIfExact(Builder& graph, Value scales) {
  const Value bits = graph.emit(Reinterpret{DataType::U32}, {scales});
  const auto isExact = [](uint32_t scale) { return (scale & 0xffff) == 0; };
  if (graph[bits].constant() == nullptr || !std::ranges::all_of(graph[bits].constant()->values<uint32_t>(), isExact))
    return scales;
  return graph.cast(graph.apply(kShiftRight, bits, 16), DataType::U16);
}

Value zerosOfBlocks(Builder& graph, Value given, const BlockMatMul& product, int64_t blocks) {
  if (graph.typeOf(given).element != DataType::U8) return graph.reshape(given, {product.columns, blocks});
  return unpackCodes(graph, graph.reshape(given, {product.columns, ceilDiv(blocks * product.bits, 8)}), product.bits,
                     blocks);
}

Results matMulNBits(OnnxNode& node) {
  constexpr int64_t kInt8Accuracy = 4;
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  node.refuseInputsBut({0, 1, 2, 3, 5});
  const BlockMatMul product{.bits = node.integer("bits", 4),
                            .blockSize = node.required<int64_t>("block_size"),
                            .columns = node.required<int64_t>("N"),
                            .mayRoundLeft = node.integer("accuracy_level", 0) == kInt8Accuracy};
  const auto depth = node.required<int64_t>("K");
  if (product.bits != 4 && product.bits != 8)
    fail("weights of {} bits are not supported, only of 4 and 8", product.bits);
  checkShape(Shape{product.columns, depth});
  if (product.blockSize < 16 || product.blockSize > kMaxElements)
    fail("a block cannot have {} weights", product.blockSize);
  if (node.inputType().rank() == 0) fail("a scalar cannot be multiplied");
  graph.requireEqual(node.inputType().size(-1), depth, formatted("takes rows of {}", depth));
  const int64_t blocks = ceilDiv(depth, product.blockSize);
  std::vector operands = {
      withSizeOf(graph, node.input(), node.inputType().rank() - 1, depth),
      inPanels(graph,
               graph.reshape(node.input(1), {product.columns, blocks * product.blockSize * product.bits / 32, 4})),
      inPanels(graph, halvedIfExact(graph, graph.reshape(node.input(2), {product.columns, blocks})))};
  if (const auto zeros = node.optionalInput(3))
    operands.push_back(inPanels(graph, graph.cast(zerosOfBlocks(graph, *zeros, product, blocks), DataType::F32)));
  return plus(graph, graph.emit(product, operands), node.optionalInput(5));
}

/// Only the rows that are picked are widened.
Results gatherBlockQuantized(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3});
  const TensorType& data = node.inputType();
  const int64_t gatherAxis = normalizeAxis(node.integer("gather_axis", 0), data.rank());
  const int64_t ownAxis = normalizeAxis(node.integer("quantize_axis", 1), data.rank());
  const int64_t blockSize = node.integer("block_size", 128);
  const int64_t bits = node.integer("bits", 4);
  const bool isPacked = data.element == DataType::U8;
  if (gatherAxis == ownAxis) fail("gathering along the axis of the blocks is not supported");
  if (blockSize < 1 || (bits != 2 && bits != 4 && bits != 8))
    fail("it cannot have blocks of {} with {} bits", blockSize, bits);
  if (isPacked && ownAxis != data.rank() - 1) fail("the blocks of uint8 data must lie along its last axis");
  const int64_t axis = ownAxis + (ownAxis > gatherAxis ? node.inputType(1).rank() - 1 : 0);
  const int64_t length = data.dim(ownAxis) * (isPacked ? 8 / bits : 1);
  const int64_t blocks = ceilDiv(length, blockSize);
  if (node.inputType(2).rank() != data.rank() || node.inputType(2).dim(ownAxis) != blocks)
    fail("scales of {} do not suit {} blocks", toString(node.inputType(2)), blocks);

  const auto rowsOf = [&](std::size_t input) {
    return graph.emit(Gather{gatherAxis}, {node.input(input), node.input(1)});
  };
  const auto codesOf = [&](std::size_t input, int64_t count) {
    return graph.cast(isPacked ? unpackCodes(graph, rowsOf(input), bits, count) : rowsOf(input), DataType::F32);
  };
  const Value blockOfEach = graph.apply(kDivide, graph.ramp(1, 0, length), static_cast<double>(blockSize));
  const auto forEachElement = [&](Value perBlock) { return graph.emit(Gather{axis}, {perBlock, blockOfEach}); };
  const Value codes = codesOf(0, length);
  const Value zeros = node.optionalInput(3) ? forEachElement(codesOf(3, blocks))
                                            : graph.scalarLike(codes, isPacked ? 1 << (bits - 1) : 0);
  const Value values = graph.apply(
      kMultiply, {graph.apply(kSubtract, {codes, zeros}), forEachElement(graph.cast(rowsOf(2), DataType::F32))});
  return graph.cast(values, node.inputType(2).element);
}

}  // namespace

LoweringTable blockQuantizationOperators() {
  return {
      {"com.microsoft::GatherBlockQuantized", gatherBlockQuantized, {.handlesBfloat16 = true}},
      {"com.microsoft::MatMulNBits", matMulNBits, kRoundsOnce},
  };
}

}  // namespace poprt::compiler::onnx
