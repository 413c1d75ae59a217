// Exporters spell requantising in many ways, so this looks for no whole pattern. It follows the formula of
// QuantizedProduct from left to right, and gives each operation the next place in it that will do.
//
// Until a stage rounds, whatever scales or shifts its value goes into its own coefficients and bounds. After that it
// goes into `shift` and `factor`, which become the second stage's coefficients if one begins.
#include "poprt/compiler/cpu/quantized_tail.hpp"

#include <cmath>

#include "poprt/compiler/passes/matching.hpp"

namespace poprt::compiler::cpu {
namespace {

using enum Opcode;
using passes::argumentsOf;

/// Adding a larger number rounds a value noticeably, and some models round that way on purpose.
constexpr float kLargestShift = 1 << 16;

bool isWhole(float number) { return std::nearbyint(number) == number; }

/// The constant, if it is one number so moderate that multiplying others by it keeps them in range. Otherwise NaN.
float moderateFactor(const Builder& graph, Value value) {
  const auto number = static_cast<float>(graph.scalarOf(value).value_or(NAN));
  return number > 1e-12F && number < 1e12F ? number : NAN;
}

class QuantizedTail {
 public:
  QuantizedTail(passes::Rewriter& graph, const Node& node) : graph_(graph), node_(node), operands_(node.operands) {
    if (const auto* quantized = node.as<QuantizedProduct>()) {
      product_ = *quantized;
      return;
    }
    product_.packed = true;
    const Shape columns = {node.type.dim(-1)};
    operands_.insert(operands_.end(),
                     {graph.filled({DataType::U8}, 0), graph.filled({DataType::S32, columns}, 0),
                      graph.filled({DataType::F32, columns}, 1), graph.filled({DataType::F32, columns}, 0)});
    // The importer has turned an int8 input into uint8, which the product does for itself.
    const auto flipped = argumentsOf(graph, operands_[0], kXor);
    if (flipped.empty() || graph.scalarOf(flipped[1]) != 128 || graph.typeOf(flipped[0]) != graph.typeOf(operands_[0]))
      return;
    const auto cast = argumentsOf(graph, flipped[0], kCast);
    if (!cast.empty() && graph.typeOf(cast[0]).element == DataType::S8) operands_[0] = cast[0];
  }

  /// `other` is the operation's second operand. It returns whether the operation has found a place.
  bool absorb(Opcode opcode, Value other, DataType element) {
    if (product_.activation) return false;
    if (opcode == kCast) return cast(element);
    if (product_.element == DataType::S32)
      return (opcode == kAdd || opcode == kSubtract) && combineColumns(QuantizedProduct::kOffsets, opcode, other);
    if (product_.element != DataType::F32) return false;
    switch (opcode) {
      case kMultiply:
      case kDivide: return scale(opcode, other);
      case kAdd:
      case kSubtract: return add(opcode, other);
      case kMin:
      case kMax: return clamp(opcode, other);
      case kRound: return round();
      default: product_.activation = opcode; return Epilogue::isActivation(opcode);
    }
  }

  Value emit() {
    graph_.standIn(node_);
    return graph_.emit(product_, operands_);
  }

 private:
  Levels& levels() { return product_.hasSecond ? product_.second : product_.first; }
  bool isLinear() const { return !product_.hasSecond && product_.first == Levels(); }
  bool givesIntegers() {
    return levels().rounds && product_.factor == 1 && isWhole(product_.shift) && isWhole(levels().low) &&
           isWhole(levels().high);
  }

  bool cast(DataType element) {
    if (isByte(element)) {
      const float lowest = element == DataType::U8 ? 0 : -128;
      if (std::abs(product_.shift) > kLargestShift) return false;
      if (product_.element != DataType::F32 || !givesIntegers() || levels().low + product_.shift < lowest ||
          levels().high + product_.shift > lowest + 255)
        return false;
    } else if (element != DataType::F32) {
      return false;
    }
    product_.element = element;
    return true;
  }

  /// With a value for each column, which in a pack may be picked for each token from a table of the requests.
  bool combineColumns(std::size_t operand, Opcode opcode, Value other) {
    if (passes::isPerColumn(graph_, other, node_.type)) {
      operands_[operand] =
          graph_.apply(opcode, {operands_[operand], graph_.reshape(other, {graph_.typeOf(other).count()})});
      return true;
    }
    if (operand == QuantizedProduct::kBias || graph_.shapeOf(other) != node_.type.shape) return false;
    while (graph_[other].as<Reshape>() != nullptr) other = graph_[other].operands[0];
    const auto* gather = graph_[other].as<Gather>();
    if (gather == nullptr || gather->axis != 0) return false;
    const Value table = graph_[other].operands[0];
    const Value owners = graph_[other].operands[1];
    // Only the runner's own table of owners is sure to have no negative index.
    const auto* input = std::get_if<Input>(&graph_[owners].definition);
    if (input == nullptr || input->extent != Extent::kTokens || graph_.typeOf(owners).element != DataType::S32 ||
        graph_.typeOf(owners).rank() != 1 || graph_.typeOf(table).countFrom(1) != node_.type.dim(-1))
      return false;
    if (!std::exchange(product_.owners, true)) operands_.push_back(owners);
    const TensorType& own = graph_.typeOf(operands_[operand]);
    if (operands_[QuantizedProduct::kOwners] != owners || own.rank() != 1) return false;
    operands_[operand] = graph_.apply(
        opcode, {operands_[operand], graph_.reshape(table, {graph_.typeOf(table).dim(0), node_.type.dim(-1)})});
    return true;
  }

  bool scale(Opcode opcode, Value other) {
    const bool isUnscaled =
        isLinear() &&
        passes::isConstantWhere(graph_, operands_[QuantizedProduct::kScales], [](float x) { return x == 1; }) &&
        passes::isConstantWhere(graph_, operands_[QuantizedProduct::kBias], [](float x) { return x == 0; });
    if (isUnscaled && opcode == kMultiply) return combineColumns(QuantizedProduct::kScales, opcode, other);
    const float number = moderateFactor(graph_, other);
    if (std::isnan(number)) return false;
    const auto apply = [&](std::initializer_list<float*> values) {
      for (float* value : values) *value = opcode == kMultiply ? *value * number : *value / number;
    };
    if (levels().rounds) {
      apply({&product_.factor});
      return std::isnormal(product_.factor);
    }
    apply({&levels().low, &levels().high});
    if (!product_.hasSecond)
      return combineColumns(QuantizedProduct::kScales, opcode, other) &&
             combineColumns(QuantizedProduct::kBias, opcode, other);
    apply({&product_.weight, &product_.residualWeight, &product_.offset});
    return std::isnormal(product_.weight) && std::isnormal(product_.residualWeight);
  }

  bool add(Opcode opcode, Value other) {
    const std::optional<double> scalar = graph_.scalarOf(other);
    if (scalar && !(std::abs(*scalar) <= kLargestShift)) return false;
    if (isLinear() && combineColumns(QuantizedProduct::kBias, opcode, other)) return true;
    if (!scalar) return opcode == kAdd && addResidual(other);
    const auto number = static_cast<float>(opcode == kAdd ? *scalar : -*scalar);
    if (levels().rounds) {
      if (product_.factor == 1) {
        product_.shift += number;
        return true;
      }
      if (!beginSecond()) return false;
    }
    levels().low += number;
    levels().high += number;
    if (!product_.hasSecond) return combineColumns(QuantizedProduct::kBias, opcode, other);
    product_.offset += number;
    return true;
  }

  bool addResidual(Value other) {
    if (graph_.shapeOf(other) != node_.type.shape || !beginSecond()) return false;
    Dequantization residual(graph_, other);
    // The other branch may have taken in its own dequantising. In bytes, it is a quarter as large.
    if (graph_[other].as<QuantizedProduct>() != nullptr && graph_.useCount(other) == 1) {
      QuantizedTail branch(graph_, graph_[other]);
      const float factor = std::exchange(branch.product_.factor, 1.0F);
      const float shift = std::exchange(branch.product_.shift, -branch.levels().low);
      if (!branch.product_.activation && std::isfinite(branch.product_.shift) && branch.cast(DataType::U8)) {
        residual.values = branch.emit();
        residual.zero = branch.product_.shift - shift;
        residual.scale = factor;
      }
    }
    product_.residual = true;
    product_.residualZero = residual.zero;
    product_.residualWeight = residual.scale;
    operands_.push_back(residual.values);
    return true;
  }

  bool clamp(Opcode opcode, Value other) {
    const float bound = static_cast<float>(graph_.scalarOf(other).value_or(NAN)) / product_.factor - product_.shift;
    for (float* limit : {&levels().low, &levels().high})
      *limit = opcode == kMax ? std::max(*limit, bound) : std::min(*limit, bound);
    return !std::isnan(bound);
  }

  bool round() {
    if (givesIntegers()) return true;
    if (levels().rounds && !beginSecond()) return false;
    levels() = {true, std::nearbyint(levels().low), std::nearbyint(levels().high)};
    return true;
  }

  bool beginSecond() {
    if (std::exchange(product_.hasSecond, true)) return false;
    product_.weight = std::exchange(product_.factor, 1.0F);
    product_.offset = std::exchange(product_.shift, 0.0F) * product_.weight;
    return true;
  }

  passes::Rewriter& graph_;
  const Node& node_;
  QuantizedProduct product_;
  std::vector<Value> operands_;
};

}  // namespace

Dequantization::Dequantization(const Builder& graph, Value value) : values(value) {
  float factor = 1;
  float term = 0;
  if (const auto product = argumentsOf(graph, value, kMultiply); !product.empty()) {
    factor = moderateFactor(graph, product[1]);
    value = product[0];
  }
  if (const auto difference = argumentsOf(graph, value, kSubtract); !difference.empty()) {
    term = static_cast<float>(graph.scalarOf(difference[1]).value_or(NAN));
    value = difference[0];
  }
  const auto cast = argumentsOf(graph, value, kCast);
  if (cast.empty() || !isByte(graph.typeOf(cast[0]).element) || graph.typeOf(value).element != DataType::F32 ||
      graph.typeOf(value) != graph.typeOf(values) || !std::isfinite(factor + term))
    return;
  values = cast[0];
  zero = term;
  scale = factor;
}

bool multipliesBytes(const Node& node) {
  return node.as<QuantizedProduct>() != nullptr ||
         (node.as<MatMul>() != nullptr && isPacked(*node.primitive()) && node.type.element == DataType::S32);
}

std::optional<Value> extendQuantizedProduct(passes::Rewriter& graph, Value root) {
  const Node& node = graph[root];
  const std::optional<Opcode> opcode = passes::opcodeOf(node);
  if (!opcode || node.operands.size() > 2) return std::nullopt;
  const bool commutes = opcode == kAdd || opcode == kMultiply || opcode == kMin || opcode == kMax;
  for (std::size_t index = 0; index < (commutes ? 2U : 1U); ++index) {
    const Value source = node.operands[index];
    if (!multipliesBytes(graph[source]) || graph.useCount(source) != 1 || graph.shapeOf(source) != node.type.shape)
      continue;
    QuantizedTail tail(graph, graph[source]);
    if (tail.absorb(*opcode, index == 0 ? node.operands.back() : node.operands.front(), node.type.element))
      return tail.emit();
  }
  return std::nullopt;
}

}  // namespace poprt::compiler::cpu
