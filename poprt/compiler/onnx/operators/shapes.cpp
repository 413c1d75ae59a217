// Operators that rearrange elements by their positions alone.
#include <algorithm>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// An integer that may be negative, and may be known only at run time. Such a one cannot be read as a size just yet.
struct Integer {
  std::optional<Size> size;
  Value scalar{};  // int64. Only if there is no size.

  Value in(Builder& graph) const { return size ? graph.size(*size) : scalar; }
};

std::vector<Integer> integersOf(OnnxNode& node, std::string_view attribute, std::size_t index) {
  std::vector<Integer> integers;
  const std::optional<Value> input = node.optionalInput(index);
  if (!input || !node.isLeftToRunTime(*input)) {
    for (const int64_t number : node.attributeOrSizes(attribute, index)) integers.push_back({number});
    return integers;
  }
  if (!isIndex(node.inputType(index).element) || node.inputType(index).count() > 2 * kMaxRank)
    fail("input {} cannot be {}", index, toString(node.inputType(index)));
  for (const std::optional<Size>& size : node.graph.knownSizesIn(*input)) {
    const auto position = std::ssize(integers);
    integers.push_back({size, size ? Value() : node.graph.cast(node.graph.element(*input, position), DataType::S64)});
  }
  return integers;
}

/// Reads the sizes that are known only at run time, after working out what a 0 or a -1 among them stands for.
Sizes readRequestedShape(OnnxNode& node, const std::vector<Integer>& requested, bool allowZero) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  std::vector<Value> parts;
  for (const Integer& integer : requested) {
    const int64_t axis = std::ssize(parts);
    Value size = integer.in(graph);
    if (!allowZero && axis < type.rank())
      size = graph.apply(kSelect, {graph.apply(kEqual, size, 0), graph.size(type.size(axis)), size});
    parts.push_back(graph.withRank(size, 1));
  }
  const Value sizes = graph.concat(parts, 0);
  const Value others = graph.apply(kMax, graph.apply(kAbs, {graph.reduce(sizes, Reduction::kProduct, {0})}), 1);
  const Value inferred = graph.apply(kDivide, {graph.size(type.elements()), others});
  Sizes shape = graph.readSizes(graph.apply(kSelect, {graph.apply(kEqual, sizes, -1), inferred, sizes}));
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const std::optional<Size>& known = requested[axis].size;
    if (known && isProvenLess(0, *known)) shape.set(axis, *known);
    if (known && isProvenEqual(*known, 0) && !allowZero && axis < type.rank()) shape.set(axis, type.size(axis));
  }
  return shape;
}

Results reshape(OnnxNode& node) {
  const TensorType& type = node.inputType();
  const bool allowZero = node.flag("allowzero");
  const std::vector<Integer> integers = integersOf(node, "shape", 1);
  Sizes requested;
  for (const Integer& integer : integers) {
    if (!integer.size) return node.graph.reshape(node.input(), readRequestedShape(node, integers, allowZero));
    requested.push_back(*integer.size);
  }
  Sizes shape = requested;
  std::optional<int64_t> inferred;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Size size = shape.at(axis);
    const bool zeroCopies = !allowZero && axis < type.rank();
    if (isProvenEqual(size, 0) && zeroCopies) shape.set(axis, type.size(axis));
    if (isProvenEqual(size, -1) && !inferred) inferred = axis;
    if (size.isFixed()) continue;
    // An open size is taken as it is. So in no request may it turn out to be one of those two codes, and mean another.
    node.graph.requireAtMost(0, size, "is given a negative size");
    if (zeroCopies && !isProvenEqual(size, type.size(axis)))
      node.graph.requireAtMost(oneIfEqual(size, 0) * type.size(axis), 0,
                               "is given a size of 0, which would copy another");
  }
  if (inferred) {
    shape.set(*inferred, 1);
    checkSizes(shape);
    const Size rest = shape.product();
    if (isProvenEqual(rest, 0) || (type.shape.isFixed() && rest.isFixed() && type.count() % rest.number() != 0)) {
      fail("cannot reshape {} to {}", toString(type), toString(requested));
    }
    shape.set(*inferred, floorDivide(type.elements(), rest));
  }
  return node.graph.reshape(node.input(), shape);
}

Results flatten(OnnxNode& node) {
  const TensorType& type = node.inputType();
  int64_t axis = node.integer("axis", 1);
  if (axis != type.rank()) axis = normalizeAxis(axis, type.rank());
  return node.graph.reshape(node.input(), {type.elementsBefore(axis), type.elementsFrom(axis)});
}

/// For a Squeeze that drops every axis of size 1.
bool assumeToBeOne(OnnxNode& node, int64_t axis) {
  const Size size = node.inputType().size(axis);
  if (size.isFixed() || isProvenDifferent(size, 1)) return isProvenEqual(size, 1);
  const auto warning = [&](const char* refused) {
    return formatted("node '{}' squeezes an open axis, so requests in which its axis {} {} will be refused",
                     node.graph.name(), axis, refused);
  };
  if (!node.provenance.assumptions.takeLikelier(warning("is 1"), warning("is not 1"))) return true;
  node.graph.requireEqual(oneIfEqual(size, 1), 0,
                          "would drop an open axis, and so change a rank; compile for these fixed sizes");
  return false;
}

Results squeeze(OnnxNode& node) {
  const TensorType& type = node.inputType();
  const Shape axes = normalizeAxes(node.attributeOrInput("axes", 1).value_or(Shape()), type.rank());
  Sizes shape;
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const bool dropped = axes.empty() ? assumeToBeOne(node, axis) : std::ranges::count(axes, axis) > 0;
    if (dropped && isProvenDifferent(type.size(axis), 1)) fail("axis {} of {} is not of size 1", axis, toString(type));
    if (dropped) node.graph.requireEqual(type.size(axis), 1, "drops an axis that is not of size 1");
    if (!dropped) shape.push_back(type.size(axis));
  }
  return node.graph.reshape(node.input(), shape);
}

Results unsqueeze(OnnxNode& node) {
  Sizes shape = node.inputType().shape;
  Shape axes = node.attributeOrInput("axes", 1).value_or(Shape());
  axes = normalizeAxes(axes, std::ssize(shape) + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(axis, 1);
  return node.graph.reshape(node.input(), shape);
}

Results transpose(OnnxNode& node) {
  Shape reversed = identityPermutation(node.inputType().rank());
  std::ranges::reverse(reversed);
  return node.graph.transpose(node.input(), node.attribute<Shape>("perm").value_or(reversed));
}

Results expand(OnnxNode& node) {
  const Sizes requested = shapeFromInput(node, 1);
  const Sizes shape = broadcastShapes(node.inputType().shape, requested);
  for (int64_t axis = -std::ssize(requested); axis < 0; ++axis)
    node.graph.requireBroadcast(requested.at(axis), shape.at(axis));
  return node.graph.broadcast(node.input(), shape);
}

Results tile(OnnxNode& node) {
  if (node.opset < 6) fail("Tile needs opset 6 or later");
  const Sizes repeats = shapeFromInput(node, 1);
  if (std::ssize(repeats) != node.inputType().rank()) fail("there must be one repeat for each axis");
  Value result = node.input();
  for (int64_t axis = 0; axis < std::ssize(repeats); ++axis) {
    if (isProvenEqual(repeats.at(axis), 1)) continue;
    TensorType type = node.graph.typeOf(result);
    const Size block = type.elementsFrom(axis);
    result = node.graph.view(result, {{type.elementsBefore(axis), repeats.at(axis), block}, {block, 0, 1}});
    type.shape.set(axis, type.size(axis) * repeats.at(axis));
    result = node.graph.reshape(result, type.shape);
  }
  return result;
}

/// A slice's start or end as a position from `lowest` to `highest`, in an axis of this size.
Size positionInAxis(Builder& graph, const Size& given, const Size& size, const Size& lowest, const Size& highest) {
  // Exporters write one huge number or another for "the end". Taken at its word, it would stay in every later size.
  constexpr int64_t kFar = 999'999'999;
  const Size bound = given.isFixed() ? std::clamp(given.number(), -2 * kMaxElements, 2 * kMaxElements) : given;
  if (!size.isFixed() && bound.isFixed() && std::abs(bound.number()) >= kFar) {
    if (std::abs(bound.number()) <= kMaxElements)
      graph.requireAtMost(size, kFar - 1, "slices an axis that is too long");
    return bound.number() > 0 ? highest : lowest;
  }
  return maxOf(minOf(bound + oneIfLess(bound, 0) * size, highest), lowest);
}

/// The same formulas as for sizes, as nodes. Returns the first position and the count.
std::pair<Value, Size> sliceAtRunTime(Builder& graph, const Size& size, Value start, Value end, Value step) {
  const Value backwards = graph.cast(graph.apply(kLess, step, 0), DataType::S64);
  const Value last = graph.apply(kSubtract, {graph.size(size), backwards});
  const auto position = [&](Value given, Value lowest) {
    const Value counted =
        graph.apply(kSelect, {graph.apply(kLess, given, 0), graph.apply(kAdd, {given, graph.size(size)}), given});
    return graph.apply(kMax, {graph.apply(kMin, {counted, last}), lowest});
  };
  start = position(start, graph.size(0));
  end = position(end, graph.apply(kNegate, {backwards}));
  const Value distance = graph.apply(kMultiply, {graph.apply(kSubtract, {end, start}), graph.apply(kSign, {step})});
  const Value within = graph.apply(kMin, {graph.apply(kMax, distance, 0), graph.size(size)});
  const Value stride = graph.apply(kAbs, {step});
  return {start, graph.readSize(
                     graph.apply(kDivide, {graph.apply(kSubtract, graph.apply(kAdd, {within, stride}), 1), stride}))};
}

Results slice(OnnxNode& node) {
  Builder& graph = node.graph;
  const std::vector<Integer> starts = integersOf(node, "starts", 1);
  const std::vector<Integer> ends = integersOf(node, "ends", 2);
  const Shape axes = normalizeAxes(node.attributeOrInput("axes", 3).value_or(identityPermutation(std::ssize(starts))),
                                   node.inputType().rank());
  const std::vector<Integer> steps =
      node.optionalInput(4) ? integersOf(node, "steps", 4) : std::vector(starts.size(), Integer{1});
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("the starts, ends, axes and steps differ in number");
  }

  View view = View::whole(node.inputType().shape);
  std::map<int64_t, Value> gathered;  // A start that is data changes no size this way, and so needs no new plan.
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    const Size size = view.shape.at(axes[index]);
    const bool stepIsFixed = steps[index].size && steps[index].size->isFixed();
    const int64_t step = stepIsFixed ? std::clamp(steps[index].size->number(), -kMaxElements, kMaxElements) : 1;
    if (step == 0) fail("a step is 0");
    if (isProvenEqual(size, 0)) continue;
    const auto readSlice = [&](Value stride) {
      return sliceAtRunTime(graph, size, starts[index].in(graph), ends[index].in(graph), stride);
    };
    if (!stepIsFixed || !starts[index].size) {
      const Value stride = graph.clamp(steps[index].in(graph), -kMaxElements, kMaxElements);
      const auto [first, count] = readSlice(stride);
      gathered[axes[index]] = graph.apply(kAdd, {first, graph.apply(kMultiply, {graph.ramp(1, 0, count), stride})});
      continue;
    }
    const Size last = step > 0 ? size : size - 1;
    const Size start = positionInAxis(graph, *starts[index].size, size, 0, last);
    if (!ends[index].size) {
      view.slice(axes[index], start, readSlice(graph.size(step)).second, step);
      continue;
    }
    const Size end = positionInAxis(graph, *ends[index].size, size, step > 0 ? 0 : -1, last);
    // Backwards, an empty axis would still start at 0 and end at -1.
    const Size distance = step > 0 ? maxOf(end - start, 0) : minOf(maxOf(start - end, 0), size);
    view.slice(axes[index], start, ceilDivide(distance, std::abs(step)), step);
  }
  Value result = graph.view(node.input(), view);
  for (const auto& [axis, positions] : gathered) result = graph.emit(Gather{axis}, {result, positions});
  return result;
}

Results split(OnnxNode& node) {
  const int64_t axis = node.axis(0);
  const Size size = node.inputType().size(axis);
  const int64_t parts = node.outputCount;
  if (node.integer("num_outputs", parts) != parts) fail("num_outputs is not the number of outputs, {}", parts);

  Sizes sizes = node.attributeOrSizes("split", 1);
  if (sizes.empty()) {
    sizes = Sizes(parts, ceilDivide(size, parts));
    if (node.opset >= 18) sizes.set(-1, size - (parts - 1) * sizes.at(0));
  }
  const std::string complaint =
      formatted("cannot split an axis of size {} into {} parts of {}", toString(size), parts, toString(sizes));
  if (std::ssize(sizes) != parts) fail("{}", complaint);
  std::vector<Value> results;
  Size start;
  for (int64_t part = 0; part < parts; ++part) {
    node.graph.requireAtMost(0, sizes.at(part), complaint);
    node.graph.requireAtMost(sizes.at(part), size - start, complaint);
    results.push_back(node.graph.slice(node.input(), axis, start, sizes.at(part)));
    start = start + sizes.at(part);
  }
  node.graph.requireEqual(start, size, complaint);
  return results;
}

Results concat(OnnxNode& node) { return node.graph.concat(node.inputs(), node.axis(1)); }

/// Which element of an axis appears at each position of the padded one. For fixed sizes, this folds to a table.
Value sourcesOfPadding(Builder& graph, const std::string& mode, const Size& before, const Size& size,
                       const Size& after) {
  const Value positions = graph.apply(kSubtract, {graph.ramp(1, 0, before + size + after), graph.size(before)});
  if (mode == "edge") return graph.apply(kMin, {graph.apply(kMax, positions, 0), graph.size(size - 1)});
  const Value period = graph.size(mode == "wrap" ? maxOf(size, 1) : maxOf(2 * (size - 1), 1));
  const Value phase =
      graph.apply(kRemainder, {graph.apply(kAdd, {graph.apply(kRemainder, {positions, period}), period}), period});
  return mode == "wrap" ? phase : graph.apply(kMin, {phase, graph.apply(kSubtract, {period, phase})});
}

Value padByRepeating(Builder& graph, Value value, const std::string& mode, const Sizes& before, const Sizes& after) {
  if (mode != "edge" && mode != "reflect" && mode != "wrap") fail("unknown mode '{}'", mode);
  for (int64_t axis = 0; axis < std::ssize(before); ++axis) {
    if (isProvenEqual(before.at(axis) + after.at(axis), 0)) continue;
    const Size size = graph.typeOf(value).size(axis);
    graph.requireAtMost(oneIfEqual(size, 0) * (before.at(axis) + after.at(axis)), 0,
                        "has an empty axis, with nothing to pad with");
    constexpr int64_t kLongestAxis = int64_t{1} << 26;
    if (isProvenLess(kLongestAxis, before.at(axis) + size + after.at(axis)))
      fail("mode {} pads an axis to at most {} elements", mode, kLongestAxis);
    value = graph.emit(Gather{axis}, {value, sourcesOfPadding(graph, mode, before.at(axis), size, after.at(axis))});
  }
  return value;
}

Results pad(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const std::vector<Integer> widths = integersOf(node, node.opset < 2 ? "paddings" : "pads", 1);
  const Shape axes = normalizeAxes(node.optionalIntegers(3).value_or(identityPermutation(type.rank())), type.rank());
  if (widths.size() != 2 * axes.size()) fail("there must be two pads for each of {} axes", axes.size());

  // A negative width crops.
  Sizes before(type.rank(), 0);
  Sizes after(type.rank(), 0);
  View cropped = View::whole(type.shape);
  const auto partOf = [&](int64_t index, int64_t sign) {
    const auto& [size, scalar] = widths[index];
    if (!size) return graph.readSize(graph.apply(kMax, graph.apply(kMultiply, scalar, static_cast<double>(sign)), 0));
    return maxOf((size->isFixed() ? std::clamp(size->number(), -kMaxElements, kMaxElements) : *size) * sign, 0);
  };
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    const int64_t axis = axes[index];
    before.set(axis, partOf(index, 1));
    after.set(axis, partOf(index + std::ssize(axes), 1));
    const Size skipped = partOf(index, -1);
    const Size kept = type.size(axis) - skipped - partOf(index + std::ssize(axes), -1);
    graph.requireAtMost(0, kept, formatted("has pads that remove more than axis {} has", axis));
    cropped.slice(axis, skipped, maxOf(kept, 0));
  }
  const Value data = graph.view(node.input(), cropped);

  const float number = node.number("value", 0);
  const std::string mode = node.text("mode", "constant");
  if (mode != "constant") return padByRepeating(graph, data, mode, before, after);
  return graph.pad(data, before, after, node.optionalInput(2).value_or(graph.scalarLike(data, number)));
}

int64_t readBlockSize(OnnxNode& node) {
  const auto size = node.required<int64_t>("blocksize");
  if (node.inputType().rank() != 4 || size < 1 || size > 1 << 16)
    fail("blocks of {} do not suit {}", size, toString(node.inputType()));
  return size;
}

Results depthToSpace(OnnxNode& node) {
  Builder& graph = node.graph;
  const int64_t block = readBlockSize(node);
  const Sizes& in = node.inputType().shape;
  const int64_t channels = in[1] / block / block;
  const std::string mode = node.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") fail("unknown mode '{}'", mode);
  const Value blocks =
      mode == "DCR"
          ? graph.transpose(graph.reshape(node.input(), {in.at(0), block, block, channels, in.at(2), in.at(3)}),
                            {0, 3, 4, 1, 5, 2})
          : graph.transpose(graph.reshape(node.input(), {in.at(0), channels, block, block, in.at(2), in.at(3)}),
                            {0, 1, 4, 2, 5, 3});
  return graph.reshape(blocks, {in.at(0), channels, in.at(2) * block, in.at(3) * block});
}

Results spaceToDepth(OnnxNode& node) {
  Builder& graph = node.graph;
  const int64_t block = readBlockSize(node);
  const Sizes& in = node.inputType().shape;
  const Value blocks = graph.reshape(
      node.input(), {in.at(0), in[1], floorDivide(in.at(2), block), block, floorDivide(in.at(3), block), block});
  return graph.reshape(graph.transpose(blocks, {0, 3, 5, 1, 2, 4}),
                       {in.at(0), in[1] * block * block, floorDivide(in.at(2), block), floorDivide(in.at(3), block)});
}

}  // namespace

LoweringTable shapeOperators() {
  return {
      {"Concat", concat, kTakesStrings},
      {"DepthToSpace", depthToSpace},
      {"Expand", expand, kTakesStrings},
      {"Flatten", flatten, kTakesStrings},
      {"Pad", pad},
      {"Reshape", reshape, kTakesStrings},
      {"Slice", slice, kTakesStrings},
      {"SpaceToDepth", spaceToDepth},
      {"Split", split, kTakesStrings},
      {"Squeeze", squeeze, kTakesStrings},
      {"Tile", tile, kTakesStrings},
      {"Transpose", transpose, kTakesStrings},
      {"Unsqueeze", unsqueeze, kTakesStrings},
  };
}

}  // namespace poprt::compiler::onnx
