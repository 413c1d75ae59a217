// Quantisation, and products of quantised tensors. Those run on integers, and are exact.
#include <algorithm>
#include <limits>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/integers.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

using enum DataType;

std::pair<double, double> rangeOf(DataType type) {
  if (isNarrow(type)) return {lowestOf(type), largestOf(type)};
  if (!isInteger(type) || popef::sizeInBits(type) > 16) fail("cannot quantise to {}", popef::toString(type));
  return withElementType(type, []<typename T>() {
    return std::pair<double, double>(std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
  });
}

/// A scale or a zero point for the whole tensor, each position of an axis, or each block of them, in float32.
Value broadcastParameter(Builder& graph, Value given, const TensorType& type, int64_t axis, int64_t block) {
  const Value values = graph.cast(given, F32);
  if (graph.typeOf(values).hasOneElement()) return graph.reshape(values, {});
  axis = normalizeAxis(axis, type.rank());
  Shape shape(type.rank(), 1);
  shape[axis] = type.dim(axis);
  if (block <= 0) return graph.reshape(values, shape);
  shape = type.shape;
  shape[axis] = ceilDiv(type.dim(axis), block);
  return graph.emit(Gather{axis},
                    {graph.reshape(values, shape), graph.apply(kDivide, graph.ramp(1, 0, type.dim(axis)), block)});
}

Results quantizeLinear(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  const int64_t asked = node.integer("output_dtype", 0);
  const Value zero = node.optionalInput(2).value_or(graph.filled({asked == 0 ? U8 : elementTypeOf(asked)}, 0));
  const DataType type = graph.typeOf(zero).element;
  if (asked != 0 && elementTypeOf(asked) != type) fail("output_dtype is not the zero point's type");
  // From opset 23 on, the division has the scale's precision unless the node names another.
  const int64_t named = node.integer("precision", 0);
  const DataType scaleType = node.inputType(1).element;
  const bool followsScale = node.opset >= 23 && (scaleType == F16 || scaleType == BF16);
  const DataType precision = named != 0 ? elementTypeOf(named) : followsScale ? scaleType : F32;
  const auto rounded = [&](Value value) {
    return precision == F64 ? graph.cast(value, F32) : graph.cast(graph.cast(value, precision), F32);
  };
  const Value scale = broadcastParameter(graph, node.input(1), node.inputType(), axis, block);
  const Value scaled = rounded(graph.apply(kDivide, {rounded(node.input()), rounded(scale)}));
  return quantize(graph, scaled, broadcastParameter(graph, zero, node.inputType(), axis, block), type,
                  node.flag("saturate", true));
}

Results dequantizeLinear(OnnxNode& node) {
  Builder& graph = node.graph;
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  const int64_t asked = node.integer("output_dtype", 0);
  const Value scale = broadcastParameter(graph, node.input(1), node.inputType(), axis, block);
  const Value zero =
      broadcastParameter(graph, node.optionalInput(2).value_or(graph.filled({F32}, 0)), node.inputType(), axis, block);
  Value x = graph.cast(node.input(), F32);
  if (node.optionalInput(2)) x = graph.apply(kSubtract, {x, zero});
  x = graph.cast(graph.apply(kMultiply, {x, scale}), asked == 0 ? node.inputType(1).element : elementTypeOf(asked));
  const bool bytes = node.inputType().element == U8 || node.inputType().element == S8;
  if (bytes && block <= 0 && graph.typeOf(x).element == F32)
    node.provenance.dequantized.emplace(x, Dequantized{node.input(), scale, zero});
  return x;
}

/// The values, the scale and the zero point.
std::vector<Value> quantizeDynamically(Builder& graph, Value x) {
  graph.setKeepsFloat32(true);
  const auto extreme = [&](Reduction reduction, Opcode withZero) {
    return graph.apply(withZero,
                       graph.reshape(graph.reduce(x, reduction, identityPermutation(graph.typeOf(x).rank())), {}), 0);
  };
  const Value least = extreme(Reduction::kMin, kMin);
  const Value range = graph.apply(kSubtract, {extreme(Reduction::kMax, kMax), least});
  const Value scale = graph.apply(
      kSelect, {graph.apply(kEqual, range, 0), graph.scalarLike(range, 1), graph.apply(kDivide, range, 255)});
  const Value zero =
      graph.apply(kRound, {graph.clamp(graph.apply(kDivide, {graph.apply(kNegate, {least}), scale}), 0, 255)});
  return {quantize(graph, graph.apply(kDivide, {x, scale}), zero, U8), scale, graph.cast(zero, U8)};
}

Results dynamicQuantizeLinear(OnnxNode& node) { return quantizeDynamically(node.graph, node.input()); }

/// Bytes, less an int32 zero point that broadcasts to them.
struct Quantized {
  Value values;
  Value zero;

  Quantized(Builder& graph, Value values, std::optional<Value> given)
      : values(values), zero(graph.cast(given.value_or(graph.filled({S32}, 0)), S32)) {
    const DataType type = graph.typeOf(values).element;
    if (type != U8 && type != S8) fail("it takes int8 or uint8, not {}", toString(graph.typeOf(values)));
    if (graph.typeOf(zero).count() == 1) zero = graph.reshape(zero, {});
  }

  /// Flipping the top bit turns one kind of byte into the other, and moves it by 128.
  void convertTo(Builder& graph, DataType type) {
    if (graph.typeOf(values).element == type) return;
    values = graph.cast(graph.apply(kXor, graph.cast(values, U8), 128), type);
    zero = graph.apply(kAdd, zero, type == U8 ? 128 : -128);
  }
};

bool isZero(const Builder& graph, Value value) {
  const Constant* constant = graph[value].constant();
  return constant != nullptr && std::ranges::all_of(constant->values<int64_t>(), std::logical_not());
}

/// A vector holds one value for each row.
Value perRow(Builder& graph, Value values) {
  const TensorType& type = graph.typeOf(values);
  return type.rank() == 1 && type.count() > 1 ? graph.reshape(values, {type.dim(0), 1}) : values;
}

// (A - a)(B - b) = AB - a * sums of B's columns - b * (sums of A's rows - a * depth)
Value multiplyMatrices(Builder& graph, Quantized left, Quantized right) {
  left.convertTo(graph, U8);
  right.convertTo(graph, S8);
  const Value zero = perRow(graph, left.zero);
  const auto sums = [&](Value values, int64_t fromEnd) {
    return graph.reduce(graph.cast(values, S32), Reduction::kSum, {graph.typeOf(values).rank() - fromEnd});
  };
  Value result = graph.emit(MatMul(), {left.values, right.values});
  // Packed bytes know their depth only to a multiple of four.
  graph.requireEqual(graph.typeOf(left.values).size(-1), graph.typeOf(right.values).size(-2),
                     "has matrices whose inner sizes differ");
  if (!isZero(graph, zero))
    result = graph.apply(kSubtract, {result, graph.apply(kMultiply, {zero, sums(right.values, 2)})});
  if (isZero(graph, right.zero)) return result;
  const Value centred =
      graph.apply(kSubtract, {sums(left.values, 1), graph.apply(kMultiply, zero, graph.typeOf(left.values).dim(-1))});
  return graph.apply(kSubtract, {result, graph.apply(kMultiply, {right.zero, centred})});
}

Value multiply(Builder& graph, const Quantized& left, const Quantized& right) {
  return multiplyAsNumPy(graph, left.values, right.values, [&](Value leftMatrix, Value rightMatrix) {
    return multiplyMatrices(graph, {graph, leftMatrix, left.zero}, {graph, rightMatrix, right.zero});
  });
}

/// Longer sums of products of bytes could pass int32.
constexpr int64_t kMaxExactDepth = 32768;

/// Groups would be small products of large patches, so they go to the float32 convolution. That is exact while its sums
/// stay within 2^24. Where whole weights could pass that, they go through it one digit at a time.
Value convolveGroups(OnnxNode& node, const Quantized& input, const Quantized& weights) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const TensorType& type = graph.typeOf(weights.values);
  Shape perOutput(type.rank(), 1);
  perOutput[0] = graph.typeOf(weights.zero).count();
  const Value x =
      graph.apply(kSubtract, {graph.cast(input.values, F32), graph.cast(graph.reshape(input.zero, {}), F32)});
  const Value centred =
      graph.apply(kSubtract, {graph.cast(weights.values, S32), graph.reshape(weights.zero, perOutput)});

  const Convolution primitive = readConvolution(node, type);
  const int64_t base = std::min<int64_t>(256, 1 + (1 << 24) / (255 * type.countFrom(1)));
  std::optional<Value> sums;
  for (int64_t place = 1; place < 256; place *= base) {
    const Value digits = graph.apply(kRemainder, graph.apply(kDivide, centred, place), base);
    const Value part = graph.cast(emitConvolution(graph, primitive, x, graph.cast(digits, F32)), S32);
    sums = sums ? graph.apply(kAdd, {*sums, graph.apply(kMultiply, part, place)}) : part;
  }
  return *sums;
}

/// By the primitive, which takes the usual case: constant weights that are symmetric about zero.
std::optional<Value> convolveSymmetric(OnnxNode& node, const Quantized& input, Quantized weights) {
  Builder& graph = node.graph;
  const TensorType type = graph.typeOf(weights.values);
  if (graph[weights.values].constant() == nullptr || type.rank() < 3 || type.count() == 0 ||
      type.countFrom(1) > kMaxExactDepth || graph.typeOf(input.zero).rank() != 0)
    return std::nullopt;
  weights.convertTo(graph, S8);
  const Convolution convolution = readConvolution(node, type);
  const bool depthwise = convolution.groups > 1;
  const bool suitsFilter =
      convolution.groups == type.dim(0) && type.dim(1) == 1 && QuantizedProduct::filters(convolution.window);
  if (!isZero(graph, weights.zero) || (convolution.groups != 1 && !suitsFilter)) return std::nullopt;

  const Shape columns = {type.dim(0)};
  const Value x = withSizeOf(graph, input.values, 1, type.size(1) * convolution.groups);
  if (graph.typeOf(x).dim(1) != type.dim(1) * convolution.groups)
    fail("weights of {} do not suit the input", toString(type));
  const Value matrix = graph.reshape(withOutputsLast(graph, weights.values), {type.countFrom(1), type.dim(0)});
  const Value zero = graph.typeOf(x).element == S8 ? graph.apply(kAdd, input.zero, 128) : input.zero;
  const Value sums = graph.reshape(graph.reduce(graph.cast(matrix, S32), Reduction::kSum, {0}), columns);
  const Value result = graph.emit(QuantizedProduct{.window = convolution.window, .depthwise = depthwise},
                                  {graph.moveAxis(x, 1, type.rank() - 1), matrix, graph.cast(zero, U8),
                                   graph.apply(kMultiply, {sums, graph.apply(kNegate, {zero})}),
                                   graph.filled({F32, columns}, 1), graph.filled({F32, columns}, 0)});
  return graph.moveAxis(result, type.rank() - 1, 1);
}

Value convolve(OnnxNode& node, Value x, std::optional<Value> inputZero, Value weights,
               std::optional<Value> weightZero) {
  Builder& graph = node.graph;
  if (const auto sums = convolveSymmetric(node, {graph, x, inputZero}, {graph, weights, weightZero})) return *sums;
  const TensorType& filters = graph.typeOf(weights);
  const bool hasGroups =
      filters.rank() > 2 && filters.rank() == graph.typeOf(x).rank() && filters.dim(1) != graph.typeOf(x).dim(1);
  if (hasGroups && filters.count() > 0 && filters.countFrom(1) <= kMaxExactDepth)
    return convolveGroups(node, {graph, x, inputZero}, {graph, weights, weightZero});
  const Value filler =
      graph.cast(graph.reshape(inputZero.value_or(graph.scalarLike(x, 0)), {}), graph.typeOf(x).element);
  return convolveByPatches(node, x, weights, filler, [&](Value left, Value right) {
    const TensorType& type = graph.typeOf(right);
    if (weightZero && graph.typeOf(*weightZero).count() > 1)
      weightZero =
          graph.reshape(*weightZero, type.rank() == 2 ? Shape{type.dim(1)} : Shape{type.dim(0), 1, type.dim(2)});
    return multiply(graph, {graph, left, inputZero}, {graph, right, weightZero});
  });
}

Results matMulInteger(OnnxNode& node) {
  return multiply(node.graph, {node.graph, node.input(0), node.optionalInput(2)},
                  {node.graph, node.input(1), node.optionalInput(3)});
}

Results convInteger(OnnxNode& node) {
  return convolve(node, node.input(), node.optionalInput(2), node.input(1), node.optionalInput(3));
}

Value scaled(Builder& graph, Value sums, Value leftScale, Value rightScale) {
  graph.setKeepsFloat32(true);
  return graph.apply(kMultiply, {graph.cast(sums, F32),
                                 graph.apply(kMultiply, {graph.cast(leftScale, F32), graph.cast(rightScale, F32)})});
}

Value requantize(OnnxNode& node, Value x) {
  Builder& graph = node.graph;
  const Value scale = perRow(graph, graph.cast(node.input(6), F32));
  return quantize(graph, graph.apply(kDivide, {x, scale}), perRow(graph, graph.cast(node.input(7), F32)),
                  node.inputType(7).element);
}

Results quantizedMatMul(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value sums = multiply(graph, {graph, node.input(0), node.input(2)}, {graph, node.input(3), node.input(5)});
  return requantize(node, scaled(graph, sums, perRow(graph, node.input(1)), node.input(4)));
}

Results quantizedConvolution(OnnxNode& node) {
  Builder& graph = node.graph;
  Value sums = convolve(node, node.input(), node.input(2), node.input(3), node.input(5));
  const int64_t rank = node.inputType().rank();
  if (const auto bias = node.optionalInput(8)) sums = graph.apply(kAdd, {sums, alongChannels(graph, *bias, rank)});
  return requantize(node, scaled(graph, sums, node.input(1), alongChannels(graph, node.input(4), rank)));
}

Value withFloatBias(Builder& graph, Value x, std::optional<Value> bias) {
  return bias ? graph.apply(kAdd, {x, graph.cast(*bias, F32)}) : x;
}

Results dynamicQuantizeMatMul(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 4});
  const std::vector<Value> left = quantizeDynamically(graph, node.input());
  const Value sums = multiply(graph, {graph, left[0], left[2]}, {graph, node.input(1), node.optionalInput(3)});
  return withFloatBias(graph, scaled(graph, sums, left[1], node.input(2)), node.optionalInput(4));
}

Results matMulIntegerToFloat(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6});
  const Value result = multiplyScaled(graph, {node.input(0), node.input(2), node.optionalInput(4)},
                                      {node.input(1), node.input(3), node.optionalInput(5)});
  return graph.cast(withFloatBias(graph, result, node.optionalInput(6)), node.inputType(2).element);
}

Results quantizedGemm(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto matrix = [&](std::size_t index, std::string_view transposed) {
    if (node.inputType(index).rank() != 2) fail("{} is not a matrix", toString(node.inputType(index)));
    return Quantized(graph, graph.moveAxis(node.input(index), 0, node.flag(transposed) ? 1 : 0),
                     node.optionalInput(index + 2));
  };
  Value sums = multiply(graph, matrix(0, "transA"), matrix(3, "transB"));
  if (const auto bias = node.optionalInput(6)) sums = graph.apply(kAdd, {sums, *bias});
  const Value result = scaled(
      graph, sums, graph.apply(kMultiply, graph.reshape(node.input(1), {}), node.number("alpha", 1)), node.input(4));
  node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6, 7, 8});
  return node.optionalInput(7) ? quantizedResult(node, result, 7, node.inputType().element) : result;
}

/// The first two inputs, if the first has one scale, and the second is constant with at most one for each output.
std::optional<std::pair<Dequantized, Dequantized>> quantizedOperands(OnnxNode& node, int64_t outputAxis) {
  const Builder& graph = node.graph;
  if (!node.provenance.dequantized.contains(node.input(0)) || !node.provenance.dequantized.contains(node.input(1)))
    return std::nullopt;
  const Dequantized& left = node.provenance.dequantized.at(node.input(0));
  const Dequantized& right = node.provenance.dequantized.at(node.input(1));
  const auto isScalar = [&](Value value) { return graph.shapeOf(value).empty(); };
  const auto followsOutputs = [&](Value value) {
    return isScalar(value) || graph.typeOf(value).count() == graph.typeOf(value).dim(outputAxis);
  };
  const TensorType& weights = graph.typeOf(right.bytes);
  const bool suits = isScalar(left.scale) && isScalar(left.zero) && followsOutputs(right.scale) &&
                     followsOutputs(right.zero) && graph[right.bytes].constant() != nullptr && weights.count() > 0 &&
                     weights.count() / weights.dim(outputAxis) <= kMaxExactDepth;
  return suits ? std::optional(std::pair(left, right)) : std::nullopt;
}

Value flat(Builder& graph, Value values) { return graph.reshape(values, {graph.typeOf(values).count()}); }

}  // namespace

Value quantize(Builder& graph, Value scaled, Value zero, DataType type, bool saturates) {
  if (wideTypeOf(type) == F32) {
    const Value shifted = graph.apply(kAdd, {scaled, zero});
    return saturates ? saturatingCast(graph, shifted, type) : graph.cast(shifted, type);
  }
  const auto [lowest, largest] = rangeOf(type);
  return graph.cast(graph.clamp(graph.apply(kAdd, {graph.apply(kRound, {scaled}), zero}), lowest, largest), type);
}

Value quantizedResult(OnnxNode& node, Value x, std::size_t index, DataType type) {
  Builder& graph = node.graph;
  const Value zero = graph.reshape(node.optionalInput(index + 1).value_or(graph.filled({type}, 0)), {});
  return quantize(graph, graph.apply(kDivide, {x, graph.reshape(node.input(index), {})}), graph.cast(zero, F32),
                  graph.typeOf(zero).element);
}

ScaledBytes quantizedByRange(Builder& graph, Value x) {
  const std::vector<Value> results = quantizeDynamically(graph, x);
  return {results[0], results[1], results[2]};
}

Value valuesOf(Builder& graph, const ScaledBytes& quantized) {
  Value levels = graph.cast(quantized.bytes, F32);
  if (quantized.zero) levels = graph.apply(kSubtract, {levels, graph.cast(*quantized.zero, F32)});
  return graph.apply(kMultiply, {levels, quantized.scale});
}

Value multiplyScaled(Builder& graph, const ScaledBytes& left, const ScaledBytes& right) {
  const auto scaleOf = [&](Value scale) { return graph.typeOf(scale).count() == 1 ? graph.reshape(scale, {}) : scale; };
  const Value sums = multiply(graph, {graph, left.bytes, left.zero}, {graph, right.bytes, right.zero});
  return scaled(graph, sums, scaleOf(left.scale), scaleOf(right.scale));
}

std::optional<Value> multiplyDequantized(OnnxNode& node, bool transposesRight) {
  if (node.inputType(0).rank() < 2 || node.inputType(1).rank() != 2) return std::nullopt;
  const auto operands = quantizedOperands(node, transposesRight ? 0 : 1);
  if (!operands) return std::nullopt;
  Builder& graph = node.graph;
  const auto& [left, right] = *operands;
  const Value weights = transposesRight ? graph.transpose(right.bytes, {1, 0}) : right.bytes;
  return scaled(graph, multiply(graph, {graph, left.bytes, left.zero}, {graph, weights, flat(graph, right.zero)}),
                left.scale, flat(graph, right.scale));
}

std::optional<Value> convolveDequantized(OnnxNode& node) {
  const int64_t rank = node.inputType().rank();
  if (rank < 3 || node.inputType(1).rank() != rank) return std::nullopt;
  const auto operands = quantizedOperands(node, 0);
  if (!operands) return std::nullopt;
  Builder& graph = node.graph;
  const auto& [left, right] = *operands;
  // Other groups than depthwise ones would be small products, which are faster in float32.
  const std::optional<Value> sums =
      isProvenEqual(node.inputType(1).size(1), node.inputType().size(1))
          ? convolve(node, left.bytes, left.zero, right.bytes, right.zero)
          : convolveSymmetric(node, {graph, left.bytes, left.zero}, {graph, right.bytes, right.zero});
  if (!sums) return std::nullopt;
  return scaled(graph, *sums, left.scale, alongChannels(graph, right.scale, rank));
}

LoweringTable quantizationOperators() {
  return {
      {"ConvInteger", convInteger},
      {"DequantizeLinear", dequantizeLinear, {.handlesBfloat16 = true}},
      {"DynamicQuantizeLinear", dynamicQuantizeLinear},
      {"MatMulInteger", matMulInteger},
      {"QLinearConv", quantizedConvolution},
      {"QLinearMatMul", quantizedMatMul},
      {"QuantizeLinear", quantizeLinear, {.handlesBfloat16 = true}},
      {"com.microsoft::DequantizeLinear", dequantizeLinear, {.handlesBfloat16 = true}},
      {"com.microsoft::DynamicQuantizeMatMul", dynamicQuantizeMatMul},
      {"com.microsoft::MatMulIntegerToFloat", matMulIntegerToFloat},
      {"com.microsoft::QGemm", quantizedGemm},
      {"com.microsoft::QuantizeLinear", quantizeLinear, {.handlesBfloat16 = true}},
  };
}

}  // namespace poprt::compiler::onnx
