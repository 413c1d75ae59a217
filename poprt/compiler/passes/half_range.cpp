// Three analyses each find one kind of value:
//
// - Forwards: what follows from an integer, or from a constant that is very large or very small. Positions, ids and
//   masks are of this kind.
// - Backwards: what leads to an operation that magnifies rounding. Angles, and divisors with their epsilon, are.
// - Statistics, such as sums of squares.
#include "poprt/compiler/passes/half_range.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace poprt::compiler::passes {
namespace {

/// Past this, float16 skips whole numbers. The margin up to its largest number also lets several masks be added.
constexpr float kLargestWholeHalf = 2048;
constexpr float kSmallestNormalHalf = 0x1p-14F;

/// What the graph shows about the size of a value's elements.
struct Magnitude {
  bool large = false;      // Perhaps past kLargestWholeHalf.
  bool small = false;      // Perhaps all below kSmallestNormalHalf.
  bool unbounded = false;  // A reciprocal or an exponential of data: perhaps huge, until other data scales it.
  bool summed = false;     // A sum over an axis, which nothing has divided or scaled down since.
  bool fed = false;        // A caller chose it, and no product or normalisation has come between.
  bool isConstant = false;
  std::optional<float> scalar;

  bool isExtreme() const { return large || small; }

  bool operator==(const Magnitude&) const = default;

  void include(const Magnitude& other) {
    large = large || other.large;
    small = small || other.small;
    unbounded = unbounded || other.unbounded;
    summed = summed || other.summed;
    fed = fed || other.fed;
  }
};

bool isSmall(float magnitude) { return magnitude > 0 && magnitude < kSmallestNormalHalf; }

Magnitude magnitudeOf(const Constant& constant) {
  if (constant.type().element != DataType::F32) return {.isConstant = true};
  const Bytes bytes = constant.evaluate();
  float largest = 0;
  for (const float x : bytes.as<float>()) largest = std::max(largest, std::isfinite(x) ? std::abs(x) : 0);
  return {.large = largest > kLargestWholeHalf,
          .small = isSmall(largest),
          .isConstant = true,
          .scalar = constant.type().count() == 1 ? std::optional(bytes.as<float>()[0]) : std::nullopt};
}

/// Whether a function's results are of moderate size, whatever it is given.
bool squashes(Opcode opcode) {
  using enum Opcode;
  return std::ranges::count(std::array{kSin, kCos, kTanh, kSigmoid, kErf, kSign, kAtan, kLog, kLog1p}, opcode) > 0;
}

Magnitude magnitudeOf(Opcode opcode, std::vector<Magnitude> arguments) {
  using enum Opcode;
  if (squashes(opcode)) return {};
  if (opcode == kExp) return {.unbounded = true};
  if (opcode == kSelect) arguments.erase(arguments.begin());
  Magnitude result;
  for (Magnitude argument : arguments) {
    // A distant bound, such as that of max(x, -1e30), makes nothing larger.
    if (argument.scalar && opcode == (*argument.scalar < 0 ? kMax : kMin)) argument.large = false;
    result.include(argument);
  }
  const Magnitude& first = arguments.front();
  const Magnitude& last = arguments.back();
  if (opcode == kAdd || opcode == kSubtract || opcode == kMin || opcode == kMax || opcode == kSelect)
    result.small = (first.small || first.scalar == 0.0F) && (last.small || last.scalar == 0.0F) && result.small;
  if (opcode == kMultiply && !first.isConstant && !last.isConstant)
    result.unbounded = first.unbounded && last.unbounded;
  const auto shrinks = [](const Magnitude& factor) { return std::abs(factor.scalar.value_or(1)) < 1; };
  if (opcode == kDivide || opcode == kSqrt || (opcode == kMultiply && (shrinks(first) || shrinks(last))))
    result.summed = false;
  if (opcode == kDivide) {
    result.large = first.large || last.small;
    result.small = first.small || last.large;
    result.unbounded = last.isConstant ? first.unbounded : first.isConstant;
  }
  if (opcode == kPower && last.scalar.value_or(-1) < 0) result.unbounded = true;
  return result;
}

/// A product this shallow multiplies positions or coordinates by frequencies, as in a rotary embedding.
bool isShallowProduct(const Graph& graph, const Node& node) {
  constexpr int64_t kMostCoordinates = 4;
  return node.as<MatMul>() != nullptr && isProvenAtMost(graph[node.operands[0]].type.size(-1), kMostCoordinates);
}

/// Whether the result can be far larger than any element of the operand.
bool accumulates(const Node& node) {
  const auto* reduce = node.as<Reduce>();
  return node.as<CumulativeSum>() != nullptr ||
         (reduce != nullptr && (reduce->reduction == Reduction::kSum || reduce->reduction == Reduction::kProduct));
}

class RangeAnalysis {
 public:
  /// What a loop carries back changes what came before, so each direction is followed until it settles.
  explicit RangeAnalysis(const Graph& graph)
      : graph_(graph), magnitudes_(graph.nodes.size()), magnified_(graph.nodes.size()) {
    std::vector<Magnitude> carriedBack(graph.nodes.size());
    for (bool isSettled = false; !std::exchange(isSettled, true);) {
      for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
        magnitudes_[index] = followForwards(graph.nodes[index]);
        magnitudes_[index].include(carriedBack[index]);
      }
      forEachBackEdge([&](std::size_t carry, std::size_t next) {
        const Magnitude before = carriedBack[carry];
        carriedBack[carry].include(magnitudes_[next]);
        isSettled = isSettled && carriedBack[carry] == before;
      });
    }
    for (bool isSettled = false; !std::exchange(isSettled, true);) {
      for (std::size_t index = graph.nodes.size(); index-- > 0;) followBackwards(graph.nodes[index], magnified_[index]);
      forEachBackEdge([&](std::size_t carry, std::size_t next) {
        if (!magnified_[carry] || magnified_[next]) return;
        magnified_[next] = true;
        isSettled = false;
      });
    }
  }

  std::string_view reasonFor(Value value) const {
    const Node& node = graph_[value];
    const Magnitude& magnitude = magnitudes_[indexOf(value)];
    if (node.isInput()) return "it is an input";
    if (magnitude.isExtreme() || magnitude.unbounded || magnitude.summed || takesExtremes(node))
      return "its values may be too large or too small for float16";
    if (node.primitive() == nullptr) return "";
    return magnified_[indexOf(value)] || takesFedMask(node) ? "its rounding would be magnified" : "";
  }

 private:
  void forEachBackEdge(const std::function<void(std::size_t carry, std::size_t next)>& visit) const {
    for (const Node& node : graph_.nodes) {
      for (std::size_t index = 1; node.as<Leave>() != nullptr && index < node.operands.size(); index += 2)
        visit(indexOf(node.operands[index]), indexOf(node.operands[index + 1]));
    }
  }

  const Magnitude& ofOperand(const Node& node, std::size_t index) const {
    return magnitudes_[indexOf(node.operands[index])];
  }

  Magnitude followForwards(const Node& node) const {
    if (node.isInput()) return {.fed = isFloat(node.type.element)};
    if (node.primitive() == nullptr)
      return magnitudeOf(node.weight() != nullptr ? node.weight()->initial : *node.constant());
    if (const auto* elementwise = node.as<Elementwise>()) return followExpression(node, elementwise->expression);
    if (!isFloat(node.type.element)) return {};
    if (const Epilogue* epilogue = epilogueOf(*node.primitive())) return followProduct(node, *epilogue);
    if (node.as<Softmax>() != nullptr) return {};
    if (node.as<LayerNorm>() != nullptr) return {.large = ofOperand(node, 1).large || ofOperand(node, 2).large};
    std::span<const Value> sources = node.operands;  // Of an attention, only the values.
    if (node.as<Attention>() != nullptr || node.as<PackedAttention>() != nullptr) sources = sources.subspan(2, 1);
    Magnitude result{.summed = accumulates(node)};
    for (const Value source : sources) result.include(magnitudes_[indexOf(source)]);
    return result;
  }

  Magnitude followProduct(const Node& node, const Epilogue& epilogue) const {
    if (epilogue.activation && squashes(*epilogue.activation)) return {};
    const Magnitude& left = ofOperand(node, 0);
    const Magnitude& right = ofOperand(node, 1);
    Magnitude result{.large = left.large || right.large, .small = left.small || right.small};
    for (std::size_t index = 2; index < node.operands.size(); ++index) {  // The bias and the residual.
      const Magnitude& added = ofOperand(node, index);
      result = {
          .large = result.large || added.large, .small = result.small && added.small, .fed = result.fed || added.fed};
    }
    result.summed =
        std::ranges::any_of(node.operands, [&](Value operand) { return magnitudes_[indexOf(operand)].summed; });
    if (std::max(-epilogue.low, epilogue.high) <= kLargestWholeHalf) result.large = result.summed = false;
    if (std::max(epilogue.low, -epilogue.high) > kLargestWholeHalf) result.large = true;
    return result;
  }

  Magnitude followExpression(const Node& node, const Expression& expression) const {
    const std::vector<DataType> types = valueTypes(expression, graph_.typesOf(node.operands));
    std::vector<Magnitude> values;
    values.reserve(types.size());
    for (const Value operand : node.operands) values.push_back(magnitudes_[indexOf(operand)]);
    for (const Instruction& instruction : expression) {
      std::vector<Magnitude> arguments;
      arguments.reserve(instruction.arguments.size());
      for (const int argument : instruction.arguments) arguments.push_back(values[argument]);
      const DataType from = types[instruction.arguments[0]];
      const bool castsInteger = instruction.opcode == Opcode::kCast && isInteger(from) && popef::sizeInBits(from) > 8;
      values.push_back(!isFloat(types[values.size()]) ? Magnitude()
                       : castsInteger                 ? Magnitude{.large = true}
                                                      : magnitudeOf(instruction.opcode, std::move(arguments)));
    }
    return values.back();
  }

  /// Whether the rounding of its operands shows in its result as much as its own does.
  bool passesRoundingOn(const Node& node) const {
    return node.as<Elementwise>() != nullptr || movesOnly(*node.primitive()) || node.isPinned ||
           isShallowProduct(graph_, node);
  }

  /// Only an expression and an attention's mask can be read as float32 for a float16 result. A small bias does no harm.
  bool takesExtremes(const Node& node) const {
    if (node.as<Elementwise>() != nullptr) return false;
    for (std::size_t index = 0; index < node.operands.size(); ++index) {
      const Magnitude& operand = ofOperand(node, index);
      if (!isAttentionMask(node, index) && (operand.large || operand.summed || (operand.small && index < 2)))
        return true;
    }
    return false;
  }

  /// A caller's own mask is often float32's lowest number.
  bool takesFedMask(const Node& node) const {
    return node.as<Softmax>() != nullptr && ofOperand(node, 0).fed && !graph_[node.operands[0]].isInput();
  }

  void followBackwards(const Node& node, bool isMagnified) {
    if (node.primitive() == nullptr) return;
    std::vector operands(node.operands.size(), (isMagnified && passesRoundingOn(node)) || takesFedMask(node));
    if (const auto* elementwise = node.as<Elementwise>())
      operands = magnifiedValues(node, elementwise->expression, isMagnified);
    for (std::size_t index = 0; index < node.operands.size(); ++index) {
      const bool isFedMask = isAttentionMask(node, index) && ofOperand(node, index).fed;
      if ((operands[index] || isFedMask) && isFloat(graph_[node.operands[index]].type.element))
        magnified_[indexOf(node.operands[index])] = true;
    }
  }

  /// For each of an expression's values, which start with its operands.
  std::vector<bool> magnifiedValues(const Node& node, const Expression& expression, bool resultIsMagnified) const {
    using enum Opcode;
    std::vector<bool> values(node.operands.size() + expression.size());
    values.back() = resultIsMagnified;
    for (std::size_t index = expression.size(); index-- > 0;) {
      const auto& [opcode, arguments, castTo] = expression[index];
      const auto last = static_cast<std::size_t>(arguments.back());
      const bool divides =
          opcode == kPower && (last >= node.operands.size() || ofOperand(node, last).scalar.value_or(0) < 1);
      const bool magnifies =
          std::ranges::count(std::array{kSin, kCos, kTan, kLog, kFloor, kCeil, kRound, kRemainder, kEqual}, opcode) >
              0 ||
          divides || (opcode == kCast && isInteger(castTo));
      if (magnifies || (values[node.operands.size() + index] && !squashes(opcode) && opcode != kExp)) {
        for (const int argument : arguments) values[argument] = true;
      }
      if (opcode == kDivide) values[last] = true;
    }
    return values;
  }

  const Graph& graph_;
  std::vector<Magnitude> magnitudes_;
  std::vector<bool> magnified_;
};

/// Which values stay float32 because they are statistics: sums, quantisation scales, the terms (such as squares) that
/// are computed only to be summed or averaged, and whatever is computed from statistics alone.
std::vector<bool> findStatistics(const Graph& graph) {
  std::vector<int> otherUses = countUses(graph);
  for (const Node& node : graph.nodes) {
    if (accumulates(node) || node.as<Reduce>() != nullptr) --otherUses[indexOf(node.operands[0])];
  }
  const std::vector<bool> known = findKnownOnLoading(graph);
  std::vector<bool> statistics;
  for (const Node& node : graph.nodes) {
    const auto isStatistic = [&](Value operand) { return statistics[indexOf(operand)]; };
    const auto isData = [&](Value operand) { return !isStatistic(operand) && !known[indexOf(operand)]; };
    const bool elementwise = node.as<Elementwise>() != nullptr;
    const bool propagates =
        node.primitive() != nullptr && (elementwise || node.as<Reduce>() != nullptr || movesOnly(*node.primitive()));
    const bool isScale = node.keepsFloat32 && node.type.hasOneElement();
    statistics.push_back(accumulates(node) || isScale || (elementwise && otherUses[statistics.size()] == 0) ||
                         (propagates && std::ranges::none_of(node.operands, isData)));
  }
  return statistics;
}

}  // namespace

bool isAttentionMask(const Node& node, std::size_t operand) {
  return (node.as<Attention>() != nullptr && operand == 3) || (node.as<PackedAttention>() != nullptr && operand == 6);
}

std::vector<std::string_view> findReasonsForFloat32(const Graph& graph) {
  const RangeAnalysis ranges(graph);
  const std::vector<bool> statistics = findStatistics(graph);
  std::vector<std::string_view> reasons;
  for (const Node& node : graph.nodes) {
    const auto value = static_cast<Value>(reasons.size());
    reasons.push_back(node.keepsFloat32            ? "it is marked to stay float32"
                      : dependsOnStoredTypes(node) ? "it depends on how its operands are stored"
                      : node.primitive() != nullptr && statistics[indexOf(value)]
                          ? "it is a statistic, which could overflow float16"
                          : ranges.reasonFor(value));
  }
  return reasons;
}

}  // namespace poprt::compiler::passes
