#include "poprt/compiler/ipu/take_apart.hpp"

#include <cmath>
#include <numbers>

#include "poprt/compiler/ir/patches.hpp"
#include "poprt/compiler/ir/unpacker.hpp"
#include "poprt/compiler/passes/passes.hpp"
#include "poprt/compiler/passes/rewriter.hpp"

namespace poprt::compiler::ipu {
namespace {

using enum Opcode;

/// One tile takes longer over a row than this than several take to share it.
constexpr int64_t kLongestRow = 8192;

/// The chip's program is static, so each request gets a row of its own, as long as the longest.
std::optional<Value> unpackAttention(passes::Rewriter& graph, Value root) {
  const Node& node = graph[root];
  const auto* packed = node.as<PackedAttention>();
  if (packed == nullptr) return std::nullopt;
  const Unpacker rows(graph, node.operands[3], node.operands[4], packed->longest);
  std::vector<Value> operands = {rows.unpack(node.operands[0]), rows.unpack(node.operands[1]),
                                 rows.unpack(node.operands[2])};
  const Value mask = node.operands.size() > 6 ? node.operands[6] : graph.scalarLike(root, 0);
  operands.push_back(graph.apply(kSelect, {graph.reshape(rows.isToken(), {rows.count(), 1, 1, packed->longest}), mask,
                                           graph.scalarLike(mask, -std::numeric_limits<double>::infinity())}));
  if (node.operands.size() > 7) operands.push_back(node.operands[7]);
  return rows.repack(graph.emit(packed->each, operands), node.operands[5]);
}

/// A float32 mask may take float16 scores out of range. Subtracting each row's largest mask value changes no softmax,
/// and leaves in range the scores that matter.
Value addMask(Builder& graph, Value scores, Value mask) {
  const DataType element = graph.typeOf(scores).element;
  if (graph.typeOf(mask).element == element) return graph.apply(kAdd, {scores, mask});
  const Value masked = graph.apply(kAdd, {graph.widened(scores), mask});
  return graph.cast(graph.apply(kSubtract, {masked, graph.reduce(mask, Reduction::kMax, {3})}), element);
}

std::optional<Value> splitAttention(passes::Rewriter& graph, Value root) {
  const Node& node = graph[root];
  const auto* attention = node.as<Attention>();
  if (attention == nullptr) return std::nullopt;
  const Shape swapHeadsAndTokens = {0, 2, 1, 3};
  // Scaling comes first, which keeps float16 scores in range.
  const Value query = graph.transpose(graph.apply(kMultiply, node.operands[0], attention->scale), swapHeadsAndTokens);
  Value scores = graph.emit(MatMul(), {query, graph.transpose(node.operands[1], {0, 2, 3, 1})});
  if (node.operands.size() > 4) {
    scores = graph.apply(kSelect, {graph.apply(kEqual, node.operands[4], 0), graph.scalarLike(scores, 0), scores});
  }
  if (node.operands.size() > 3) scores = addMask(graph, scores, node.operands[3]);
  Value weights = graph.emit(Softmax{attention->stable}, {scores});
  if (attention->nanToZero)
    weights = graph.apply(kSelect, {graph.apply(kIsNan, {weights}), graph.scalarLike(weights, 0), weights});
  const Value result = graph.emit(MatMul(), {weights, graph.transpose(node.operands[2], swapHeadsAndTokens)});
  return graph.transpose(result, swapHeadsAndTokens);
}

Value splitEpilogue(Builder& graph, const Node& node, bool halfPartials) {
  Primitive product = *node.primitive();
  const Epilogue epilogue = *epilogueOf(product);
  *epilogueOf(product) = {.bias = epilogue.bias,
                          .halfPartials = halfPartials && node.type.element == DataType::F16,
                          .scale = epilogue.scale};
  Value result = graph.emit(product, {node.operands.begin(), node.operands.end() - (epilogue.residual ? 1 : 0)});
  if (epilogue.residual) result = graph.apply(kAdd, {result, node.operands.back()});
  if (epilogue.low != Epilogue().low) result = graph.apply(kMax, result, epilogue.low);
  if (epilogue.high != Epilogue().high) result = graph.apply(kMin, result, epilogue.high);
  return epilogue.activation ? graph.apply(*epilogue.activation, {result}) : result;
}

/// It is a convolution as the importer made it, with int32 sums for its result.
Value splitQuantized(Builder& graph, const Node& node, const QuantizedProduct& quantized) {
  Value x = node.operands[QuantizedProduct::kInput];
  if (graph.typeOf(x).element == DataType::S8) x = graph.apply(kXor, graph.cast(x, DataType::U8), 128);
  const Value weights = node.operands[QuantizedProduct::kWeights];
  const Value filler = node.operands[QuantizedProduct::kFiller];
  Window window = quantized.window;
  Value sums{};
  if (quantized.depthwise) {  // Its nine products are exact in float32.
    x = graph.cast(paddedFor(graph, x, window, filler), DataType::F32);
    window.padBefore = window.padAfter = Shape(window.rank());
    const Value filters = graph.reshape(graph.cast(weights, DataType::F32), {3, 3, 1, node.type.dim(-1)});
    sums = graph.cast(graph.emit(Convolution{window, node.type.dim(-1)}, {x, filters}), DataType::S32);
  } else {
    const Value patches = graph.moveAxis(patchesOf(graph, x, window, filler), window.rank() + 1, 2 * window.rank() + 1);
    Sizes rows = node.type.shape;
    rows.set(-1, quantized.depthOf(graph.typeOf(x)));
    sums = graph.emit(MatMul(), {graph.reshape(patches, rows), weights});
  }
  return graph.apply(kAdd, {sums, node.operands[QuantizedProduct::kOffsets]});
}

/// In float32, whose partial sums can be combined.
Value sumOrMean(Builder& graph, Value x, Reduce reduce) {
  const bool averages = std::exchange(reduce.reduction, Reduction::kSum) == Reduction::kMean;
  const Value sum = graph.emit(reduce, {graph.widened(x)});
  const int64_t terms = graph.typeOf(x).count() / graph.typeOf(sum).count();
  return averages ? graph.apply(kDivide, sum, terms) : sum;
}

/// A tile needs the whole of a window, so a vast one is taken one axis at a time.
std::optional<Value> splitWindow(Builder& graph, Value x, const Pool& pool) {
  const Window& window = pool.window;
  double area = 1;
  for (int64_t axis = 0; axis < window.rank(); ++axis) area *= window.extent(axis);
  if (area <= kLongestRow) return std::nullopt;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const auto only = [&](const Shape& values, int64_t elsewhere) {
      Shape result(values.size(), elsewhere);
      result[axis] = values[axis];
      return result;
    };
    const Window line{only(window.size, 1), only(window.strides, 1), only(window.dilations, 1),
                      only(window.padBefore, 0), only(window.padAfter, 0)};
    x = graph.emit(Pool{pool.reduction, line}, {x});
  }
  return x;
}

/// Each tile of a step has code for each operand, so very many are joined in rounds.
std::optional<Value> joinInRounds(Builder& graph, std::vector<Value> parts, int64_t axis) {
  constexpr int64_t kMostOperands = 32;
  if (std::ssize(parts) <= kMostOperands) return std::nullopt;
  while (parts.size() > 1) {
    std::vector<Value> joined;
    for (int64_t first = 0; first < std::ssize(parts); first += kMostOperands) {
      joined.push_back(graph.concat(
          {parts.begin() + first, parts.begin() + std::min(first + kMostOperands, std::ssize(parts))}, axis));
    }
    parts = std::move(joined);
  }
  return parts.front();
}

/// A tile needs the whole of a signal. So a long one is laid out as a matrix: its columns are transformed, each element
/// is turned by a root of unity, and then its rows are transformed.
std::optional<Value> splitFourier(Builder& graph, Value x, const Fourier& fourier) {
  const TensorType& type = graph.typeOf(x);
  const int64_t length = type.dim(-2);
  auto rows = static_cast<int64_t>(std::sqrt(length));
  while (length % rows != 0) --rows;
  if (length <= kLongestRow || rows == 1) return std::nullopt;
  const int64_t columns = length / rows;
  const auto transformColumns = [&](Value matrices) { return graph.emit(fourier, {graph.moveAxis(matrices, 1, 2)}); };
  const Value once = transformColumns(graph.reshape(x, {type.countBefore(type.rank() - 2), rows, columns, 2}));

  const Value powers = graph.apply(kMultiply, {graph.ramp(3, 0, columns), graph.ramp(3, 1, rows)});
  const Value angles =
      graph.apply(kMultiply, graph.cast(powers, DataType::F64), (fourier.inverse ? 2 : -2) * std::numbers::pi / length);
  const auto scaled = [&](Value values, Opcode function) {
    return graph.apply(kMultiply, {values, graph.cast(graph.apply(function, {angles}), type.element)});
  };
  const Value timesI =
      graph.apply(kMultiply, {graph.reverse(once, 3), graph.constant(Constant::of({type.element, {2}}, {-1, 1}))});
  const Value twice = transformColumns(graph.apply(kAdd, {scaled(once, kCos), scaled(timesI, kSin)}));
  return graph.reshape(graph.moveAxis(twice, 1, 2), type.shape);
}

std::optional<Value> splitLongRows(Builder& graph, const Node& node) {
  const Value x = node.operands[0];
  if (const auto* pool = node.as<Pool>()) return splitWindow(graph, x, *pool);
  if (const auto* fourier = node.as<Fourier>()) return splitFourier(graph, x, *fourier);
  if (const auto* reduce = node.as<Reduce>()) {
    const bool sums = reduce->reduction == Reduction::kMean || reduce->reduction == Reduction::kSum;
    if (!sums || graph.typeOf(x).count() / node.type.count() <= kLongestRow) return std::nullopt;
    return sumOrMean(graph, x, *reduce);
  }
  const auto* norm = node.as<LayerNorm>();
  if ((norm == nullptr && node.as<Softmax>() == nullptr) || node.type.dim(-1) <= kLongestRow) return std::nullopt;
  const int64_t last = node.type.rank() - 1;
  if (norm == nullptr) {
    const Value shifted =
        node.as<Softmax>()->stable ? graph.apply(kSubtract, {x, graph.reduce(x, Reduction::kMax, {last})}) : x;
    const Value weights = graph.apply(kExp, {graph.widened(shifted)});
    return graph.apply(kDivide, {weights, graph.reduce(weights, Reduction::kSum, {last})});
  }
  const Reduce mean{Reduction::kMean, last};
  const Value centred =
      norm->centres ? graph.apply(kSubtract, {graph.widened(x), sumOrMean(graph, x, mean)}) : graph.widened(x);
  const Value variance = sumOrMean(graph, graph.apply(kMultiply, {centred, centred}), mean);
  const Value standard =
      graph.apply(kDivide, {centred, graph.apply(kSqrt, {graph.apply(kAdd, variance, norm->epsilon)})});
  return graph.apply(
      kAdd, {graph.apply(kMultiply, {graph.cast(standard, node.type.element), node.operands[1]}), node.operands[2]});
}

}  // namespace

Graph takeApartForTiles(Graph graph, bool halfPartials) {
  graph = passes::Rewriter::sweep(passes::Rewriter::sweep(std::move(graph), unpackAttention), splitAttention);
  graph =
      passes::Rewriter::sweep(std::move(graph), [&](passes::Rewriter& rewriter, Value root) -> std::optional<Value> {
        const Node& node = rewriter[root];
        if (epilogueOf(*node.primitive()) != nullptr) return splitEpilogue(rewriter, node, halfPartials);
        if (const auto* quantized = node.as<QuantizedProduct>()) return splitQuantized(rewriter, node, *quantized);
        if (const auto* concat = node.as<Concat>()) return joinInRounds(rewriter, node.operands, concat->axis);
        const std::optional<Value> split = splitLongRows(rewriter, node);
        return split ? std::optional(rewriter.cast(*split, node.type.element)) : std::nullopt;
      });
  return passes::fuseElementwise(std::move(graph));
}

}  // namespace poprt::compiler::ipu
