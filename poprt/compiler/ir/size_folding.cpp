#include "poprt/compiler/ir/size_folding.hpp"

#include <algorithm>

#include "runtime/program/attributes.hpp"

namespace poprt::compiler::inline ir {
namespace {

constexpr int64_t kMostFoldedSizes = 64;

bool canHoldSizes(const TensorType& type) {
  return (isIndex(type.element) || type.element == DataType::BOOL) && type.shape.isFixed() &&
         type.count() <= kMostFoldedSizes;
}

/// A tensor whose elements are their own positions, counted from `first`.
Constant positionsLike(const Sizes& shape, int64_t first) {
  Shape positions = identityPermutation(product(shape));
  for (int64_t& position : positions) position += first;
  return Constant::of({DataType::S64, shape}, positions);
}

/// The primitive's own kernel moves the elements' positions, which shows where each ends up.
std::optional<Sizes> foldMovement(const Graph& graph, const Primitive& primitive, const std::vector<Value>& operands) {
  Sizes elements;
  std::vector<Constant> standIns;
  for (const Value operand : operands) {
    const Node& node = graph[operand];
    const bool hasIndices = std::holds_alternative<Gather>(primitive) || std::holds_alternative<Scatter>(primitive);
    if (hasIndices && standIns.size() == 1) {
      if (node.constant() == nullptr) return std::nullopt;
      standIns.push_back(*node.constant());
      continue;
    }
    standIns.push_back(positionsLike(node.type.shape, std::ssize(elements)));
    elements.append(*sizesIn(node));
  }
  return elements.select(Constant::fold("", primitive, std::move(standIns)).values<int64_t>());
}

std::optional<Size> divideTowardsZero(const Size& dividend, const Size& divisor) {
  if (std::optional<Size> exact = divideExactly(dividend, divisor)) return exact;
  if (!isProvenAtMost(divisor.isFixed() ? 1 : 0, divisor)) return std::nullopt;
  return floorDivide(maxOf(dividend, 0), divisor) - floorDivide(maxOf(-dividend, 0), divisor);
}

/// Bools are 0 and 1.
std::optional<Size> foldInstruction(const Instruction& instruction, const Sizes& arguments, DataType type) {
  const Size a = arguments.at(0);
  const Size b = arguments.at(-1);
  const bool onBools = type == DataType::BOOL;
  using enum Opcode;
  switch (instruction.opcode) {
    case kCast: return onBools ? 1 - oneIfEqual(a, 0) : a;
    case kNegate: return -a;
    case kAbs: return maxOf(a, -a);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return divideTowardsZero(a, b);
    case kRemainder: {
      const std::optional<Size> quotient = divideTowardsZero(a, b);
      return quotient ? std::optional(a - *quotient * b) : std::nullopt;
    }
    case kMin: return minOf(a, b);
    case kMax: return maxOf(a, b);
    case kEqual: return oneIfEqual(a, b);
    case kLess: return oneIfLess(a, b);
    case kLessOrEqual: return 1 - oneIfLess(b, a);
    case kNot: return onBools ? std::optional(1 - a) : std::nullopt;
    case kAnd: return onBools ? std::optional(a * b) : std::nullopt;
    case kOr: return onBools ? std::optional(a + b - a * b) : std::nullopt;
    case kSelect: return a * arguments.at(1) + (1 - a) * b;
    default: return std::nullopt;
  }
}

std::optional<Sizes> foldElementwise(const Graph& graph, const Expression& expression,
                                     const std::vector<Value>& operands, const TensorType& result) {
  if (expression.size() != 1) return std::nullopt;
  std::vector<Sizes> broadcast;
  broadcast.reserve(operands.size());
  for (const Value operand : operands)
    broadcast.push_back(
        *foldMovement(graph, Copy{View::broadcast(graph[operand].type.shape, result.shape)}, {operand}));
  Sizes elements;
  for (int64_t position = 0; position < result.count(); ++position) {
    Sizes arguments;
    for (const int argument : expression.front().arguments) arguments.push_back(broadcast[argument].at(position));
    const std::optional<Size> element = foldInstruction(expression.front(), arguments, result.element);
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

std::optional<Sizes> foldReduction(Reduction reduction, const Sizes& sizes) {
  if (reduction == Reduction::kProduct) return Sizes{sizes.product()};
  if (reduction != Reduction::kSum && reduction != Reduction::kMax && reduction != Reduction::kMin) return std::nullopt;
  Size result = sizes.at(0);
  for (int64_t index = 1; index < std::ssize(sizes); ++index) {
    const Size next = sizes.at(index);
    result =
        reduction == Reduction::kSum ? result + next : (reduction == Reduction::kMax ? maxOf : minOf)(result, next);
  }
  return Sizes{result};
}

}  // namespace

std::optional<Sizes> sizesIn(const Node& node) {
  if (const auto* sizes = node.as<SizeValues>()) return sizes->values;
  if (node.constant() == nullptr || !canHoldSizes(node.type)) return std::nullopt;
  return node.constant()->values<int64_t>();
}

std::optional<Sizes> foldSizes(const Graph& graph, const Primitive& primitive, const std::vector<Value>& operands,
                               const TensorType& result) try {
  const auto isOpen = [&](Value operand) { return graph[operand].as<SizeValues>() != nullptr; };
  const auto isKnown = [&](Value operand) { return sizesIn(graph[operand]).has_value(); };
  if (std::ranges::none_of(operands, isOpen) || !canHoldSizes(result) || hasOpenSizes(primitive) ||
      !std::ranges::all_of(operands, isKnown))
    return std::nullopt;
  if (const auto* elementwise = std::get_if<Elementwise>(&primitive))
    return foldElementwise(graph, elementwise->expression, operands, result);
  if (const auto* reduce = std::get_if<Reduce>(&primitive); reduce != nullptr && result.count() == 1)
    return foldReduction(reduce->reduction, *sizesIn(graph[operands[0]]));
  const auto* scatter = std::get_if<Scatter>(&primitive);
  const bool moves = scatter != nullptr ? !scatter->combine : movesOnly(primitive);
  return moves ? foldMovement(graph, primitive, operands) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // An overflow or a bad index. The step will meet it as a request runs.
}

}  // namespace poprt::compiler::inline ir
