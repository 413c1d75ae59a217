#include "poprt/compiler/pack/two_lengths.hpp"

#include <algorithm>

#include "runtime/program/attributes.hpp"

namespace poprt::compiler::pack {
namespace {

/// Each value that follows from constants and a mask of ones. A sum over the mask is left to each request: it is the
/// length, and what follows from that could agree at two lengths and not at a third.
std::vector<std::optional<Constant>> foldWithMask(const Graph& graph, const std::string& mask) {
  std::vector<std::optional<Constant>> known;
  for (const Node& node : graph.nodes) {
    std::vector<Constant> operands;
    for (const Value operand : node.operands) {
      if (known[indexOf(operand)]) operands.push_back(*known[indexOf(operand)]);
    }
    std::optional<Constant>& value = known.emplace_back();
    if (node.isInput() && node.name == mask) value = Constant::of(node.type, std::vector(node.type.count(), 1));
    if (node.constant() != nullptr) value = *node.constant();
    const bool sums = node.as<Reduce>() != nullptr || node.as<MatMul>() != nullptr;
    if (node.primitive() != nullptr && !sums && operands.size() == node.operands.size()) {
      value = Constant::fold(node.name, *node.primitive(), std::move(operands));
    }
  }
  return known;
}

bool areAlike(const Node& a, const Node& b) {
  if (a.definition.index() != b.definition.index() || a.operands.size() != b.operands.size() ||
      a.type.element != b.type.element || a.type.rank() != b.type.rank()) {
    return false;
  }
  if (a.primitive() == nullptr) return !a.isInput() || a.name == b.name;
  const auto same = [](const Attribute& x, const Attribute& y) { return x.name == y.name && x.value == y.value; };
  const bool holdsShapes = a.as<Copy>() != nullptr || a.as<Reshape>() != nullptr;
  return a.primitive()->index() == b.primitive()->index() &&
         (holdsShapes || std::ranges::equal(attributesOf(*a.primitive()), attributesOf(*b.primitive()), same));
}

}  // namespace

int64_t TwoLengths::shorterThan(int64_t length) {
  const int64_t half = std::max<int64_t>(2, length / 2);
  return half % 2 == length % 2 ? half + 1 : half;
}

TwoLengths::TwoLengths(const Graph& full, const Graph& shorter, int64_t length, const std::string& mask)
    : graph(full),
      length(length),
      shortLength(shorterThan(length)),
      shorter_(shorter),
      twins_(full.nodes.size()),
      known_(foldWithMask(full, mask)),
      knownOfShorter_(foldWithMask(shorter, mask)) {
  pairNodes();
}

void TwoLengths::pairNodes() {
  const auto pair = [&](Value value, Value twin) {
    std::optional<Value>& paired = twins_[indexOf(value)];
    if (paired.value_or(twin) != twin || !areAlike(graph[value], shorter_[twin])) {
      fail("node '{}' cannot be packed: what it computes depends on the length of the sequence", graph[value].name);
    }
    paired = twin;
  };
  for (std::size_t index = 0; index < graph.outputs.size(); ++index)
    pair(graph.outputs[index].value, shorter_.outputs[index].value);
  // Both graphs start with their inputs.
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (node.isInput()) pair(static_cast<Value>(index), static_cast<Value>(index));
    for (std::size_t operand = 0; operand < node.operands.size(); ++operand) {
      pair(node.operands[operand], twinOf(static_cast<Value>(index)).operands[operand]);
    }
  }
}

std::optional<Shape> TwoLengths::tokenAxes(Value value) const {
  const Shape& shape = graph[value].type.shape;
  const Shape& twin = twinOf(value).type.shape;
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == twin[axis]) continue;
    if (shape[axis] != length || twin[axis] != shortLength) return std::nullopt;
    axes.push_back(axis);
  }
  return axes;
}

std::optional<Constant> TwoLengths::asConstant(Value value) const {
  const std::optional<Constant>& constant = known_[indexOf(value)];
  if (!constant || !tokenAxes(value)) return std::nullopt;
  return isPrefixOf(*knownOfShorter_[indexOf(*twins_[indexOf(value)])], *constant) ? constant : std::nullopt;
}

bool isPrefixOf(const Constant& part, const Constant& whole) {
  const TensorType& type = part.type();
  if (type.element != whole.type().element || !std::ranges::equal(type.shape, whole.type().shape, std::less_equal()))
    return false;
  const Copy prefix{{type.shape, stridesOf(whole.type().shape)}};
  return (type == whole.type() ? whole : Constant::fold("", prefix, {whole})).evaluate().text() ==
         part.evaluate().text();
}

}  // namespace poprt::compiler::pack
