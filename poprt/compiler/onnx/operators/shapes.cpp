// Operators that rearrange elements in a way that is known when compiling.
#include <algorithm>
#include <numeric>

#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler::onnx {
namespace {

Results reshape(OnnxNode& node) {
  const TensorType& type = node.inputType();
  const Shape requested = node.attributeOrInput("shape", 1).value_or(Shape());
  const bool allowZero = node.flag("allowzero");
  Shape shape = requested;
  for (int64_t axis = 0; axis < std::min(std::ssize(shape), type.rank()); ++axis) {
    if (shape[axis] == 0 && !allowZero) shape[axis] = type.dim(axis);
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    checkShape(shape);
    if (product(shape) == 0 || type.count() % product(shape) != 0) {
      fail("cannot reshape {} to {}", toString(type), toString(requested));
    }
    *open = type.count() / product(shape);
  }
  return node.graph.reshape(node.input(), shape);
}

Results flatten(OnnxNode& node) {
  const TensorType& type = node.inputType();
  int64_t axis = node.integer("axis", 1);
  if (axis != type.rank()) axis = normalizeAxis(axis, type.rank());
  return node.graph.reshape(node.input(), {type.countBefore(axis), type.countFrom(axis)});
}

Results squeeze(OnnxNode& node) {
  const TensorType& type = node.inputType();
  const Shape axes = normalizeAxes(node.attributeOrInput("axes", 1).value_or(Shape()), type.rank());
  Shape shape;
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const bool dropped = axes.empty() ? type.dim(axis) == 1 : std::ranges::count(axes, axis) > 0;
    if (dropped && type.dim(axis) != 1) fail("axis {} of {} is not of size 1", axis, toString(type));
    if (!dropped) shape.push_back(type.dim(axis));
  }
  return node.graph.reshape(node.input(), shape);
}

Results unsqueeze(OnnxNode& node) {
  Shape shape = node.inputType().shape;
  Shape axes = node.attributeOrInput("axes", 1).value_or(Shape());
  axes = normalizeAxes(axes, std::ssize(shape) + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return node.graph.reshape(node.input(), shape);
}

Results transpose(OnnxNode& node) {
  Shape reversed = identityPermutation(node.inputType().rank());
  std::ranges::reverse(reversed);
  return node.graph.transpose(node.input(), node.attribute<Shape>("perm").value_or(reversed));
}

Results expand(OnnxNode& node) {
  return node.graph.broadcast(node.input(), broadcastShapes(node.inputType().shape, node.integers(1)));
}

Results tile(OnnxNode& node) {
  if (node.opset < 6) fail("Tile needs opset 6 or later");
  const Shape repeats = node.integers(1);
  if (std::ssize(repeats) != node.inputType().rank()) fail("there must be one repeat for each axis");
  Value result = node.input();
  for (int64_t axis = 0; axis < std::ssize(repeats); ++axis) {
    if (repeats[axis] == 1) continue;
    TensorType type = node.graph.typeOf(result);
    const int64_t block = type.countFrom(axis);
    result = node.graph.view(result, {{type.countBefore(axis), repeats[axis], block}, {block, 0, 1}});
    type.shape[axis] *= repeats[axis];
    result = node.graph.reshape(result, type.shape);
  }
  return result;
}

Results slice(OnnxNode& node) {
  const Shape starts = node.attributeOrInput("starts", 1).value_or(Shape());
  const Shape ends = node.attributeOrInput("ends", 2).value_or(Shape());
  const Shape axes = normalizeAxes(node.attributeOrInput("axes", 3).value_or(identityPermutation(std::ssize(starts))),
                                   node.inputType().rank());
  const Shape steps = node.optionalIntegers(4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("the starts, ends, axes and steps differ in number");
  }

  View view = View::whole(node.inputType().shape);
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const int64_t size = view.shape[axes[index]];
    const int64_t step = std::clamp(steps[index], -kMaxElements, kMaxElements);
    if (step == 0) fail("a step is 0");
    if (size == 0) continue;
    const int64_t last = step > 0 ? size : size - 1;
    const auto fromStart = [&](int64_t position) { return position < 0 ? position + size : position; };
    const int64_t start = std::clamp<int64_t>(fromStart(starts[index]), 0, last);
    const int64_t end = std::clamp<int64_t>(fromStart(ends[index]), step > 0 ? 0 : -1, last);
    const int64_t distance = std::max<int64_t>(0, step > 0 ? end - start : start - end);
    view.slice(axes[index], start, ceilDiv(distance, std::abs(step)), step);
  }
  return node.graph.view(node.input(), view);
}

Results split(OnnxNode& node) {
  const int64_t axis = node.axis(0);
  const int64_t size = node.inputType().dim(axis);
  const int64_t parts = node.outputCount;
  if (node.integer("num_outputs", parts) != parts) fail("num_outputs is not the number of outputs, {}", parts);

  Shape sizes = node.attributeOrInput("split", 1).value_or(Shape());
  if (sizes.empty()) {
    sizes.assign(parts, ceilDiv(size, parts));
    if (node.opset >= 18) sizes.back() = size - (parts - 1) * sizes.front();
  }
  if (std::ssize(sizes) != parts || std::ranges::min(sizes) < 0 || std::ranges::max(sizes) > size ||
      std::reduce(sizes.begin(), sizes.end()) != size) {
    fail("cannot split an axis of size {} into {} parts of {}", size, parts, toString(sizes));
  }
  std::vector<Value> results;
  for (int64_t start = 0; const int64_t count : sizes) {
    results.push_back(node.graph.slice(node.input(), axis, start, count));
    start += count;
  }
  return results;
}

Results concat(OnnxNode& node) { return node.graph.concat(node.inputs(), node.axis(1)); }

/// Which element of an axis appears at a position outside it.
int64_t sourceOfPadding(const std::string& mode, int64_t position, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

Value padByRepeating(Builder& graph, Value value, const std::string& mode, const Shape& before, const Shape& after) {
  if (mode != "edge" && mode != "reflect" && mode != "wrap") fail("unknown mode '{}'", mode);
  for (int64_t axis = 0; axis < std::ssize(before); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const int64_t size = graph.typeOf(value).dim(axis);
    if (size == 0) fail("an empty axis has nothing to pad with");
    constexpr int64_t kLongestAxis = int64_t{1} << 26;
    if (before[axis] + size + after[axis] > kLongestAxis)
      fail("mode {} pads an axis to at most {} elements", mode, kLongestAxis);
    Shape sources(before[axis] + size + after[axis]);
    for (int64_t position = -before[axis]; int64_t& source : sources) source = sourceOfPadding(mode, position++, size);
    value = graph.emit(Gather{axis}, {value, graph.indices({std::ssize(sources)}, sources)});
  }
  return value;
}

Results pad(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const Shape widths = node.attributeOrInput(node.opset < 2 ? "paddings" : "pads", 1).value_or(Shape());
  const Shape axes = normalizeAxes(node.optionalIntegers(3).value_or(identityPermutation(type.rank())), type.rank());
  if (widths.size() != 2 * axes.size()) fail("there must be two pads for each of {} axes", axes.size());

  // A negative width crops.
  Shape before(type.rank());
  Shape after(type.rank());
  View cropped = View::whole(type.shape);
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const int64_t axis = axes[index];
    const int64_t first = std::clamp(widths[index], -kMaxElements, kMaxElements);
    const int64_t second = std::clamp(widths[index + axes.size()], -kMaxElements, kMaxElements);
    before[axis] = std::max<int64_t>(first, 0);
    after[axis] = std::max<int64_t>(second, 0);
    const int64_t kept = type.dim(axis) + (first - before[axis]) + (second - after[axis]);
    if (kept < 0) fail("the pads remove more than axis {} has", axis);
    cropped.slice(axis, before[axis] - first, kept);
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
  const Shape& in = node.inputType().shape;
  const int64_t channels = in[1] / block / block;
  const std::string mode = node.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") fail("unknown mode '{}'", mode);
  const Value blocks = mode == "DCR"
                           ? graph.transpose(graph.reshape(node.input(), {in[0], block, block, channels, in[2], in[3]}),
                                             {0, 3, 4, 1, 5, 2})
                           : graph.transpose(graph.reshape(node.input(), {in[0], channels, block, block, in[2], in[3]}),
                                             {0, 1, 4, 2, 5, 3});
  return graph.reshape(blocks, {in[0], channels, in[2] * block, in[3] * block});
}

Results spaceToDepth(OnnxNode& node) {
  Builder& graph = node.graph;
  const int64_t block = readBlockSize(node);
  const Shape& in = node.inputType().shape;
  const Value blocks = graph.reshape(node.input(), {in[0], in[1], in[2] / block, block, in[3] / block, block});
  return graph.reshape(graph.transpose(blocks, {0, 3, 5, 1, 2, 4}),
                       {in[0], in[1] * block * block, in[2] / block, in[3] / block});
}

}  // namespace

LoweringTable shapeOperators() {
  return {
      {"Concat", concat},
      {"DepthToSpace", depthToSpace},
      {"Expand", expand},
      {"Flatten", flatten},
      {"Pad", pad},
      {"Reshape", reshape},
      {"Slice", slice},
      {"SpaceToDepth", spaceToDepth},
      {"Split", split},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace poprt::compiler::onnx
