// The operators on sequences and on optionals.
#include <algorithm>

#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;
using Values = std::vector<Value>;

constexpr int64_t kMaxListedItems = 8192;

Value listOf(OnnxNode& node, Values items) {
  if (std::ssize(items) > kMaxListedItems) fail("a sequence is past the limit of {} tensors", kMaxListedItems);
  return node.standFor(Sequence{std::move(items)});
}

const Sequence& sequenceIn(OnnxNode& node) {
  const Sequence* sequence = node.sequenceOf(node.input());
  if (sequence == nullptr || sequence->isOptional) fail("its first input is not a sequence");
  return *sequence;
}

/// Nothing unless both the items and the position are known. The furthest that it may be is the default.
std::optional<int64_t> listedPosition(OnnxNode& node, std::size_t input, bool mayBeEnd) {
  const Sequence& sequence = sequenceIn(node);
  if (sequence.joined || (node.optionalInput(input) && node.isLeftToRunTime(node.input(input)))) return std::nullopt;
  const int64_t last = std::ssize(sequence.items) - (mayBeEnd ? 0 : 1);
  const Shape given = node.optionalIntegers(input).value_or(Shape{last});
  if (given.size() != 1) fail("a position is one number");
  const int64_t position = given[0] < 0 ? given[0] + std::ssize(sequence.items) : given[0];
  if (position < 0 || position > last) fail("position {} is outside the sequence", given[0]);
  return position;
}

/// The same at run time, where one that is outside fails the request.
Value checkedPosition(OnnxNode& node, std::size_t input, bool mayBeEnd) {
  Builder& graph = node.graph;
  const Size count = sequenceIn(node).count(graph);
  const Value given = node.optionalInput(input) ? graph.cast(graph.reshape(node.input(input), {}), DataType::S64)
                                                : graph.indices({}, {-1});
  if (!mayBeEnd) return graph.apply(kWrapIndex, {given, graph.size(count)});
  const Value beforeEnd = graph.apply(kSubtract, {given, graph.cast(graph.apply(kLess, given, 0), DataType::S64)});
  return graph.apply(kWrapIndex, {beforeEnd, graph.size(count + 1)});
}

Results sequenceEmpty(OnnxNode& node) {
  node.integer("dtype", 1);  // What is inserted brings its own.
  return listOf(node, {});
}

Results sequenceConstruct(OnnxNode& node) { return listOf(node, node.inputs()); }
Results sequenceLength(OnnxNode& node) { return node.graph.size(sequenceIn(node).count(node.graph)); }

Results sequenceAt(OnnxNode& node) {
  if (const auto position = listedPosition(node, 1, false)) return sequenceIn(node).items[*position];
  return sequenceIn(node).join(node.graph).at(node.graph, checkedPosition(node, 1, false));
}

Results sequenceInsert(OnnxNode& node) {
  Builder& graph = node.graph;
  if (sequenceIn(node).isKnownToBeEmpty() && node.optionalInput(2) && node.isLeftToRunTime(node.input(2))) {
    graph.readSize(checkedPosition(node, 2, true));
    return listOf(node, {node.input(1)});
  }
  if (const auto position = listedPosition(node, 2, true)) {
    Values items = sequenceIn(node).items;
    items.insert(items.begin() + *position, node.input(1));
    return listOf(node, std::move(items));
  }
  const JoinedItems items = sequenceIn(node).join(graph);
  const JoinedItems added = JoinedItems::of(graph, {node.input(1)});
  if (!node.optionalInput(2)) return node.standFor(Sequence{.joined = items.followedBy(graph, added)});
  const Size position = graph.readSize(checkedPosition(node, 2, true));
  const JoinedItems start = items.part(graph, 0, position).followedBy(graph, added);
  return node.standFor(Sequence{.joined = start.followedBy(graph, items.part(graph, position, items.count(graph)))});
}

Results sequenceErase(OnnxNode& node) {
  Builder& graph = node.graph;
  if (const auto position = listedPosition(node, 1, false)) {
    Values items = sequenceIn(node).items;
    items.erase(items.begin() + *position);
    return listOf(node, std::move(items));
  }
  const JoinedItems items = sequenceIn(node).join(graph);
  const Size position = graph.readSize(checkedPosition(node, 1, false));
  const JoinedItems start = items.part(graph, 0, position);
  return node.standFor(
      Sequence{.joined = start.followedBy(graph, items.part(graph, position + 1, items.count(graph)))});
}

Value splitIntoList(OnnxNode& node, int64_t axis, const Sizes& lengths, bool squeezes) {
  Builder& graph = node.graph;
  const Size total = node.inputType().size(axis);
  const std::string complaint = formatted("has sizes that must add up to {}", toString(total));
  Values items;
  Size start;
  for (int64_t piece = 0; piece < std::ssize(lengths); ++piece) {
    graph.requireAtMost(0, lengths.at(piece), "is given a negative size");
    graph.requireAtMost(lengths.at(piece), total - start, complaint);
    const Value part =
        graph.slice(node.input(), axis, std::exchange(start, start + lengths.at(piece)), lengths.at(piece));
    Sizes shape = graph.shapeOf(part);
    if (squeezes) shape.erase(axis);
    items.push_back(graph.reshape(part, shape));
  }
  graph.requireEqual(start, total, complaint);
  return listOf(node, std::move(items));
}

Value splitAtRunTime(OnnxNode& node, int64_t axis, Value lengths, const std::optional<Size>& each, bool squeezes) {
  Builder& graph = node.graph;
  JoinedItems items = JoinedItems::split(graph, node.input(), axis, lengths, each);
  if (squeezes) {
    items.itemSizes.erase(items.itemSizes.begin() + axis);
    Shape others = identityPermutation(node.inputType().rank());
    others.erase(others.begin() + axis);
    items.shapes = graph.emit(Gather{1}, {items.shapes, graph.indices({std::ssize(others)}, others)});
  }
  return node.standFor(Sequence{.joined = items});
}

Results splitToSequence(OnnxNode& node) {
  Builder& graph = node.graph;
  const int64_t axis = node.axis(0);
  const Size total = node.inputType().size(axis);
  const bool squeezes = !node.flag("keepdims", true) && !node.optionalInput(1);
  if (node.optionalInput(1) && node.inputType(1).rank() > 0) {
    if (node.inputType(1).shape.isFixed()) return splitIntoList(node, axis, node.sizes(1), false);
    const Value lengths = graph.cast(graph.reshape(node.input(1), {node.inputType(1).elements()}), DataType::S64);
    graph.readSize(graph.reduce(lengths, Reduction::kMin, {0}));  // Which refuses a negative one.
    graph.requireEqual(graph.readSize(graph.reduce(lengths, Reduction::kSum, {0})), total,
                       "has sizes that do not add up to that of the axis");
    return splitAtRunTime(node, axis, lengths, std::nullopt, false);
  }
  const Size each = node.optionalInput(1) ? node.sizes(1).at(0) : 1;
  graph.requireAtMost(1, each, "cannot split into pieces of less than 1");
  const Size count = floorDivide(total - 1, each) + 1;
  if (count.isFixed() && (count.number() <= kMaxListedItems || !graph.allowsControl())) {
    Sizes lengths(std::min(count.number(), kMaxListedItems + 1), each);
    if (!lengths.empty()) lengths.set(-1, total - each * (std::ssize(lengths) - 1));
    return splitIntoList(node, axis, lengths, squeezes);
  }
  const Value left = graph.apply(kSubtract, {graph.size(total), graph.ramp(1, 0, count, each)});
  return splitAtRunTime(node, axis, graph.apply(kMin, {left, graph.size(each)}),
                        divideExactly(total, each) ? std::optional(each) : std::nullopt, squeezes);
}

Results concatFromSequence(OnnxNode& node) {
  Builder& graph = node.graph;
  const Sequence& sequence = sequenceIn(node);
  if (sequence.isKnownToBeEmpty()) fail("the sequence is empty");
  const bool stacks = node.flag("new_axis");
  const int64_t rank =
      sequence.joined ? std::ssize(sequence.joined->itemSizes) : graph.typeOf(sequence.items[0]).rank();
  const int64_t axis = normalizeAxis(node.required<int64_t>("axis"), rank + (stacks ? 1 : 0));
  if (sequence.joined) {
    graph.requireAtMost(1, sequence.count(graph), "is given an empty sequence");
    return stacks ? graph.moveAxis(sequence.joined->stacked(graph), 0, axis)
                  : sequence.joined->concatenated(graph, axis);
  }
  Values items = sequence.items;
  for (Value& item : items) {
    if (graph.typeOf(item).rank() != rank) fail("the tensors differ in rank");
    if (stacks) item = graph.moveAxis(graph.withRank(item, rank + 1), 0, axis);
  }
  return graph.concat(items, axis);
}

// A sequence stands for itself as an optional, which is always there.
Results makeOptional(OnnxNode& node) {
  node.attribute<TypeAttribute>("type");  // As for an empty sequence.
  if (!node.optionalInput(0)) return node.standFor(Sequence{.isOptional = true});
  return node.sequenceOf(node.input()) != nullptr
             ? node.input()
             : node.standFor(Sequence{.items = {node.input()}, .isOptional = true});
}

Results optionalHasElement(OnnxNode& node) {
  if (!node.optionalInput(0)) return node.graph.filled({DataType::BOOL}, 0);
  if (const Bundle* bundle = node.bundleOf(node.input()); bundle != nullptr && bundle->isPresent)
    return *bundle->isPresent;
  const Sequence* held = node.sequenceOf(node.input());
  return node.graph.sizes({DataType::BOOL}, {held != nullptr && held->isOptional ? held->count(node.graph) : 1});
}

Results optionalGetElement(OnnxNode& node) {
  if (const Bundle* bundle = node.bundleOf(node.input()); bundle != nullptr && bundle->isPresent) {
    node.graph.requireAtMost(1, node.graph.readSize(*bundle->isPresent), "is given an optional that is empty");
    return bundle->contents;
  }
  const Sequence* held = node.sequenceOf(node.input());
  if (held == nullptr || !held->isOptional) return node.input();
  node.graph.requireAtMost(1, held->count(node.graph), "is given an optional that is empty");
  return held->joined ? held->joined->at(node.graph, node.graph.size(0)) : held->items.front();
}

}  // namespace

LoweringTable sequenceOperators() {
  return {
      {"ConcatFromSequence", concatFromSequence, kPassesAnythingOn},
      {"Optional", makeOptional, kPassesAnythingOn},
      {"OptionalGetElement", optionalGetElement, kPassesBundlesOnToo},
      {"OptionalHasElement", optionalHasElement, kPassesBundlesOnToo},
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
