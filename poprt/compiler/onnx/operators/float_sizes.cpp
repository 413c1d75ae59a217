#include "poprt/compiler/onnx/operators/float_sizes.hpp"

#include <bit>
#include <cmath>
#include <numeric>

namespace poprt::compiler::onnx {
namespace {

// Up to here float32 holds each whole number, and no quotient is rounded as far as the next one, even after a sum.
constexpr int64_t kLargestNumerator = int64_t{1} << 22;
constexpr int64_t kLargestDenominator = int64_t{1} << 16;

struct Fraction {
  Size numerator;
  int64_t denominator = 1;

  /// If not, a float holds it only roughly, and it may only be made whole, or have whole numbers added.
  bool isExact() const { return std::has_single_bit(static_cast<uint64_t>(denominator)); }
  Size floor() const { return floorDivide(numerator, denominator); }
  Size truncated() const {
    return floorDivide(maxOf(numerator, 0), denominator) - floorDivide(maxOf(-numerator, 0), denominator);
  }
};

int64_t commonFactorOf(const Size& size) {
  int64_t factor = 0;
  for (const Size::Term& term : size.terms()) factor = std::gcd(factor, term.coefficient);
  return factor;
}

std::optional<Fraction> fractionOf(double number) {
  for (int64_t denominator = 1; denominator <= kLargestDenominator; denominator *= 2) {
    const double scaled = number * static_cast<double>(denominator);
    if (std::abs(scaled) <= kLargestNumerator && scaled == std::floor(scaled))
      return Fraction{static_cast<int64_t>(scaled), denominator};
  }
  return std::nullopt;
}

std::optional<Fraction> applyToFractions(Opcode opcode, const Fraction& a, const Fraction& b) {
  if (opcode == Opcode::kCast) return a;
  if (opcode == Opcode::kFloor) return Fraction{a.floor()};
  if (opcode == Opcode::kCeil) return Fraction{ceilDivide(a.numerator, a.denominator)};
  const bool shifts =
      (opcode == Opcode::kAdd || opcode == Opcode::kSubtract) && std::min(a.denominator, b.denominator) == 1;
  if (!shifts && (!a.isExact() || !b.isExact())) return std::nullopt;
  const int64_t common = std::max(a.denominator, b.denominator);
  const Size left = a.numerator * (common / a.denominator);
  const Size right = b.numerator * (common / b.denominator);
  if (opcode == Opcode::kAdd) return Fraction{left + right, common};
  if (opcode == Opcode::kSubtract) return Fraction{left - right, common};
  if (opcode == Opcode::kMultiply) return Fraction{a.numerator * b.numerator, a.denominator * b.denominator};
  if (opcode == Opcode::kDivide && right.isFixed() && right.number() > 0) return Fraction{left, right.number()};
  return std::nullopt;
}

class FractionFinder {
 public:
  explicit FractionFinder(const Builder& graph) : graph_(graph) {}

  // NOLINTNEXTLINE(misc-no-recursion): it visits at most kMostVisits nodes.
  std::optional<Fraction> find(Value value, int64_t position) {
    const Node& node = graph_[value];
    if (++visits_ > kMostVisits || !node.type.shape.isFixed() || node.type.count() > kMaxRank) return std::nullopt;
    if (const auto* sizes = node.as<SizeValues>()) return noted({sizes->values.at(position)});
    if (node.constant() != nullptr) return fractionOf(node.constant()->values<double>()[position]);
    if (node.type.element != DataType::F32 && node.type.element != DataType::F64) return std::nullopt;
    if (node.as<Reshape>() != nullptr) return find(node.operands[0], position);
    if (const auto* copy = node.as<Copy>(); copy != nullptr && copy->view.isFixed() && node.type.rank() == 1)
      return find(node.operands[0], copy->view.offset.number() + position * copy->view.strides[0]);
    if (node.as<Concat>() != nullptr && node.type.rank() == 1) {
      for (const Value part : node.operands) {
        if (position < graph_.typeOf(part).count()) return find(part, position);
        position -= graph_.typeOf(part).count();
      }
    }
    const auto* elementwise = node.as<Elementwise>();
    if (elementwise == nullptr || elementwise->expression.size() != 1 || node.type.rank() > 1) return std::nullopt;
    std::vector<Fraction> arguments;
    for (const int argument : elementwise->expression[0].arguments) {
      const Value operand = node.operands[argument];
      const std::optional<Fraction> found = find(operand, graph_.typeOf(operand).hasOneElement() ? 0 : position);
      if (!found) return std::nullopt;
      arguments.push_back(*found);
    }
    std::optional<Fraction> result =
        applyToFractions(elementwise->expression[0].opcode, arguments.front(), arguments.back());
    if (!result) return std::nullopt;
    const int64_t common = std::gcd(commonFactorOf(result->numerator), result->denominator);
    result = Fraction{floorDivide(result->numerator, common), result->denominator / common};
    return result->denominator <= kLargestDenominator ? noted(*result) : std::nullopt;
  }

  /// Each must stay small, if what was found is to be right.
  const std::vector<Size>& numerators() const { return numerators_; }

 private:
  static constexpr int kMostVisits = 256;

  std::optional<Fraction> noted(const Fraction& fraction) {
    // Factors of two cost an exact number none of its digits.
    const int64_t factor = commonFactorOf(fraction.numerator);
    const int64_t twos = fraction.isExact() && factor > 0 ? factor & -factor : 1;
    numerators_.push_back(floorDivide(fraction.numerator, twos));
    return fraction;
  }

  const Builder& graph_;
  int visits_ = 0;
  std::vector<Size> numerators_;
};

}  // namespace

std::optional<Value> castFloatSizes(OnnxNode& node, DataType element) {
  Builder& graph = node.graph;
  const Value floats = node.input();
  const TensorType& type = graph.typeOf(floats);
  if (!isFloat(type.element) || !isIndex(element) || graph[floats].primitive() == nullptr || graph.isUnderCondition() ||
      !type.shape.isFixed() || type.count() == 0)
    return std::nullopt;
  FractionFinder finder(graph);
  Sizes sizes;
  for (int64_t position = 0; position < type.count(); ++position) {
    const std::optional<Fraction> found = finder.find(floats, position);
    if (!found) return std::nullopt;
    sizes.push_back(found->truncated());
  }
  node.provenance.assumptions.metFloatSizes = true;
  if (!node.provenance.assumptions.floatsAreExact) return std::nullopt;
  for (const Size& numerator : finder.numerators()) {
    graph.requireAtMost(maxOf(numerator, -numerator), kLargestNumerator,
                        "computes a size with floats, which are not exact for so large a one; compile for fixed sizes");
  }
  return graph.sizes({element, type.shape}, sizes);
}

}  // namespace poprt::compiler::onnx
