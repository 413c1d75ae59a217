// Sequences whose length is known when compiling. They leave nothing in the graph.
#include <algorithm>

#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler::onnx {
namespace {

using Values = std::vector<Value>;

constexpr std::size_t kMaxSequenceLength = 8192;

Value sequenceOf(OnnxNode& node, Values items) {
  if (items.size() > kMaxSequenceLength) fail("a sequence is past the limit of {} tensors", kMaxSequenceLength);
  const Value token = node.graph.indices({0}, {});
  node.provenance.sequences.emplace(token, std::move(items));
  return token;
}

const Values& itemsOf(OnnxNode& node) {
  if (!node.provenance.sequences.contains(node.input())) fail("its first input is not a sequence");
  return node.provenance.sequences.at(node.input());
}

/// `last` is the furthest that it may be, and the default.
int64_t positionIn(OnnxNode& node, std::size_t input, int64_t last) {
  const Shape given = node.optionalIntegers(input).value_or(Shape{last});
  if (given.size() != 1) fail("a position is one number");
  const int64_t position = given[0] < 0 ? given[0] + std::ssize(itemsOf(node)) : given[0];
  if (position < 0 || position > last) fail("position {} is outside the sequence", given[0]);
  return position;
}

Results sequenceEmpty(OnnxNode& node) {
  node.integer("dtype", 1);  // What is inserted brings its own.
  return sequenceOf(node, {});
}

Results sequenceConstruct(OnnxNode& node) { return sequenceOf(node, node.inputs()); }
Results sequenceLength(OnnxNode& node) { return node.graph.indices({}, {std::ssize(itemsOf(node))}); }
Results sequenceAt(OnnxNode& node) { return itemsOf(node)[positionIn(node, 1, std::ssize(itemsOf(node)) - 1)]; }

Results sequenceInsert(OnnxNode& node) {
  Values items = itemsOf(node);
  items.insert(items.begin() + positionIn(node, 2, std::ssize(items)), node.input(1));
  return sequenceOf(node, std::move(items));
}

Results sequenceErase(OnnxNode& node) {
  Values items = itemsOf(node);
  items.erase(items.begin() + positionIn(node, 1, std::ssize(items) - 1));
  return sequenceOf(node, std::move(items));
}

Results splitToSequence(OnnxNode& node) {
  const int64_t axis = node.axis(0);
  const int64_t total = node.inputType().dim(axis);
  const bool squeezes = !node.flag("keepdims", true) && !node.optionalInput(1);
  const Shape sizes = node.optionalIntegers(1).value_or(Shape{1});
  const bool repeats = !node.optionalInput(1) || node.inputType(1).rank() == 0;
  if (std::ranges::any_of(sizes, [&](int64_t size) { return size < (repeats ? 1 : 0); }))
    fail("cannot split into {}", toString(sizes));
  Values items;
  int64_t start = 0;
  while (items.size() <= kMaxSequenceLength && (repeats ? start < total : items.size() < sizes.size())) {
    const int64_t size = repeats ? std::min(sizes[0], total - start) : sizes[items.size()];
    if (size > total - start) fail("the sizes must add up to {}", total);
    const Value part = node.graph.slice(node.input(), axis, std::exchange(start, start + size), size);
    Shape shape = node.graph.shapeOf(part);
    if (squeezes) shape.erase(shape.begin() + axis);
    items.push_back(node.graph.reshape(part, shape));
  }
  const Value sequence = sequenceOf(node, std::move(items));
  if (start != total) fail("the sizes must add up to {}", total);
  return sequence;
}

Results concatFromSequence(OnnxNode& node) {
  Builder& graph = node.graph;
  Values items = itemsOf(node);
  if (items.empty()) fail("the sequence is empty");
  const bool stacks = node.flag("new_axis");
  const int64_t axis = normalizeAxis(node.required<int64_t>("axis"), graph.typeOf(items[0]).rank() + (stacks ? 1 : 0));
  for (Value& item : items) {
    if (graph.typeOf(item).rank() != graph.typeOf(itemsOf(node)[0]).rank()) fail("the tensors differ in rank");
    if (stacks) item = graph.moveAxis(graph.withRank(item, graph.typeOf(item).rank() + 1), 0, axis);
  }
  return graph.concat(items, axis);
}

}  // namespace

LoweringTable sequenceOperators() {
  return {
      {"ConcatFromSequence", concatFromSequence, kPassesAnythingOn},
      {"SequenceAt", sequenceAt, kPassesAnythingOn},
      {"SequenceConstruct", sequenceConstruct, kPassesAnythingOn},
      {"SequenceEmpty", sequenceEmpty, kPassesAnythingOn},
      {"SequenceErase", sequenceErase, kPassesAnythingOn},
      {"SequenceInsert", sequenceInsert, kPassesAnythingOn},
      {"SequenceLength", sequenceLength, kPassesAnythingOn},
      {"SplitToSequence", splitToSequence, kPassesAnythingOn},
  };
}

}  // namespace poprt::compiler::onnx
