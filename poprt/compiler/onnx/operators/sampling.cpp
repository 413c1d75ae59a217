// Reads an image at coordinates that are known only at run time.
#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// One of the pixels that a sample takes in, and its share.
struct Tap {
  Value position;
  Value weight;
};

class Sampler {
 public:
  explicit Sampler(OnnxNode& node)
      : graph_(node.graph),
        mode_(node.text("mode", "linear")),
        padding_(node.text("padding_mode", "zeros")),
        alignsCorners_(node.flag("align_corners")) {
    if (mode_.starts_with("bi")) mode_.erase(0, 2);
    if (mode_ != "nearest" && mode_ != "linear" && mode_ != "cubic") fail("unknown mode '{}'", mode_);
    if (padding_ != "zeros" && padding_ != "border" && padding_ != "reflection")
      fail("unknown padding_mode '{}'", padding_);
  }

  /// For coordinates from -1 to 1 along an axis of this size.
  std::vector<Tap> tapsAlong(Value coordinates, int64_t size) {
    const Value shifted = graph_.apply(kMultiply, graph_.apply(kAdd, coordinates, 1), alignsCorners_ ? size - 1 : size);
    const Value x = graph_.apply(kDivide, graph_.apply(kSubtract, shifted, alignsCorners_ ? 0 : 1), 2);
    if (mode_ == "nearest") return {padded(graph_.apply(kRound, {x}), graph_.scalarLike(x, 1), size)};
    const Value floor = graph_.apply(kFloor, {x});
    const Value fraction = graph_.apply(kSubtract, {x, floor});
    std::vector<Tap> taps;
    const int reach = mode_ == "linear" ? 1 : 2;
    for (int offset = 1 - reach; offset <= reach; ++offset) {
      const Value distance = graph_.apply(kAbs, {graph_.apply(kSubtract, fraction, offset)});
      const Value weight = reach == 1                   ? polynomial(distance, {-1, 1})
                           : offset == 0 || offset == 1 ? polynomial(distance, {1.25, -2.25, 0, 1})
                                                        : polynomial(distance, {-0.75, 3.75, -6, 3});
      taps.push_back(padded(graph_.apply(kAdd, floor, offset), weight, size));
    }
    return taps;
  }

 private:
  /// From the highest power down.
  Value polynomial(Value x, std::initializer_list<double> coefficients) {
    Value sum = graph_.scalarLike(x, 0);
    for (const double coefficient : coefficients)
      sum = graph_.apply(kAdd, graph_.apply(kMultiply, {sum, x}), coefficient);
    return sum;
  }

  Tap padded(Value position, Value weight, int64_t size) {
    if (padding_ == "reflection" && size > 1) {
      const double edge = alignsCorners_ ? 0 : -0.5;
      const double width = size - 1 - 2 * edge;
      const Value phase =
          graph_.apply(kRemainder, graph_.apply(kAbs, {graph_.apply(kSubtract, position, edge)}), 2 * width);
      position = polynomial(graph_.apply(kAbs, {graph_.apply(kSubtract, phase, width)}), {-1, width + edge});
    }
    const Value inside = graph_.clamp(position, 0, size - 1);
    if (padding_ == "zeros")
      weight = graph_.apply(kSelect, {graph_.apply(kEqual, {inside, position}), weight, graph_.scalarLike(weight, 0)});
    return {graph_.cast(inside, DataType::S64), weight};
  }

  Builder& graph_;
  std::string mode_;
  std::string padding_;
  bool alignsCorners_;
};

/// From an image [N, C, spatial...], the samples [..., C] that an item's number and the taps along each axis give.
Value sample(Builder& graph, Value image, Value items, const std::vector<std::vector<Tap>>& tapsOfAxes) {
  const TensorType& type = graph.typeOf(image);
  std::vector<Tap> taps = {{graph.apply(kMultiply, items, type.countFrom(2)), graph.scalarLike(image, 1)}};
  for (int64_t axis = 2; axis < type.rank(); ++axis) {
    const std::vector<Tap> earlier = std::exchange(taps, {});
    for (const Tap& own : tapsOfAxes[axis - 2]) {
      const Value offset = graph.apply(kMultiply, own.position, type.countFrom(axis + 1));
      for (const Tap& tap : earlier)
        taps.push_back({graph.apply(kAdd, {tap.position, offset}), graph.apply(kMultiply, {tap.weight, own.weight})});
    }
  }
  const Value pixels =
      graph.reshape(graph.moveAxis(image, 1, type.rank() - 1), {type.dim(0) * type.countFrom(2), type.dim(1)});
  Value sum = graph.scalarLike(pixels, 0);
  for (const auto& [position, weight] : taps) {
    Shape column = graph.shapeOf(weight);
    column.push_back(1);
    sum = graph.apply(
        kAdd,
        {sum, graph.apply(kMultiply, {graph.emit(Gather{0}, {pixels, position}), graph.reshape(weight, column)})});
  }
  return sum;
}

Results gridSample(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& image = node.inputType(0);
  const TensorType& grid = node.inputType(1);
  const int64_t rank = image.rank() - 2;
  if (rank < 1 || rank > Window::kMaxRank || grid.rank() != image.rank() || grid.dim(-1) != rank ||
      grid.dim(0) != image.dim(0)) {
    fail("a grid of {} does not suit {}", toString(grid), toString(image));
  }
  graph.setKeepsFloat32(true);  // float16 cannot count the pixels of a large image.
  const DataType working = image.element == DataType::F64 ? DataType::F64 : DataType::F32;
  const Value coordinates = graph.cast(node.input(1), working);
  Sampler sampler(node);
  std::vector<std::vector<Tap>> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    // The grid has the last axis first.
    const Value own = graph.reshape(graph.slice(coordinates, rank + 1, rank - 1 - axis, 1),
                                    {grid.shape.begin(), grid.shape.end() - 1});
    taps.push_back(sampler.tapsAlong(own, image.dim(axis + 2)));
  }
  const Value samples = sample(graph, graph.cast(node.input(), working), graph.ramp(rank + 1, 0, image.dim(0)), taps);
  return graph.cast(graph.moveAxis(samples, rank + 1, 1), image.element);
}

/// The two pixels around each position. Any outside the axis has no weight.
std::vector<Tap> linearTaps(Builder& graph, Value x, int64_t size) {
  std::vector<Tap> taps;
  for (const int offset : {0, 1}) {
    const Value position = graph.apply(kAdd, graph.apply(kFloor, {x}), offset);
    const Value inside = graph.clamp(position, 0, size - 1);
    const Value weight =
        graph.apply(kSubtract, {graph.scalarLike(x, 1), graph.apply(kAbs, {graph.apply(kSubtract, {x, position})})});
    taps.push_back({graph.cast(inside, DataType::S64),
                    graph.apply(kSelect, {graph.apply(kEqual, {inside, position}), weight, graph.scalarLike(x, 0)})});
  }
  return taps;
}

Results regionAlign(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& image = node.inputType();
  const int64_t regions = node.inputType(2).count();
  const int64_t ratio = node.integer("sampling_ratio", 0);
  const Shape bins = {node.integer("output_height", 1), node.integer("output_width", 1)};
  const std::string transformation =
      node.text("coordinate_transformation_mode", node.opset < 16 ? "output_half_pixel" : "half_pixel");
  if (transformation != "half_pixel" && transformation != "output_half_pixel")
    fail("unknown coordinate_transformation_mode '{}'", transformation);
  if (node.text("mode", "avg") != "avg") fail("only the mode avg is supported");
  if (ratio < 1) fail("the number of samples depends on data unless sampling_ratio is positive");
  if (image.rank() != 4) fail("{} is not an image", toString(image));
  checkShape(Shape{regions, bins[0], bins[1], ratio, ratio});
  graph.setKeepsFloat32(true);

  const bool centred = transformation == "half_pixel";
  const Value scaled =
      graph.apply(kMultiply, graph.cast(graph.reshape(node.input(1), {regions, 4, 1, 1, 1}), DataType::F32),
                  node.number("spatial_scale", 1));
  const Value corners = graph.apply(kSubtract, scaled, centred ? 0.5 : 0);
  // Samples are [regions, rows, columns, in a row, in a column].
  std::vector<std::vector<Tap>> taps;
  for (const int64_t axis : {0, 1}) {
    const Value start = graph.slice(corners, 1, 1 - axis, 1);
    const Value extent = graph.apply(kSubtract, {graph.slice(corners, 1, 3 - axis, 1), start});
    const Value step = graph.apply(kDivide, centred ? extent : graph.apply(kMax, extent, 1), bins[axis] * ratio);
    const Value numbers = graph.cast(
        graph.apply(kAdd, {graph.ramp(5, 1 + axis, bins[axis], ratio), graph.ramp(5, 3 + axis, ratio)}), DataType::F32);
    const Value x = graph.apply(kAdd, {start, graph.apply(kMultiply, {graph.apply(kAdd, numbers, 0.5), step})});
    // Within one pixel of the image, a sample takes its edge.
    const int64_t size = image.dim(2 + axis);
    const Value near = graph.apply(kEqual, {graph.clamp(x, -1, size), x});
    taps.push_back(
        linearTaps(graph, graph.apply(kSelect, {near, graph.clamp(x, 0, size - 1), graph.scalarLike(x, -2)}), size));
  }
  const Value items = graph.apply(
      kWrapIndex, graph.cast(graph.reshape(node.input(2), {regions, 1, 1, 1, 1}), DataType::S64), image.dim(0));
  const Value means =
      graph.reduce(sample(graph, graph.cast(node.input(), DataType::F32), items, taps), Reduction::kMean, {3, 4});
  return graph.cast(graph.moveAxis(graph.reshape(means, {regions, bins[0], bins[1], image.dim(1)}), 3, 1),
                    image.element);
}

Results deformableConvolution(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& image = node.inputType(0);
  const TensorType& weights = node.inputType(1);
  const int64_t groups = node.integer("group", 1);
  const int64_t fields = node.integer("offset_group", 1);
  if (image.rank() != 4 || weights.rank() != 4) fail("only two spatial axes are supported");
  if (groups < 1 || fields < 1 || image.dim(1) % fields != 0 || weights.dim(0) % groups != 0)
    fail("the channels do not split into the groups");
  const Shape size = {weights.dim(2), weights.dim(3)};
  if (node.attribute<Shape>("kernel_shape").value_or(size) != size) fail("kernel_shape is not that of the weights");
  const Window window = readWindow(node, size);
  const Shape out = window.slideOver(graph.typeOf(graph.moveAxis(node.input(), 1, 3)), weights.dim(0));
  graph.setKeepsFloat32(true);

  // Samples are [items * offset groups, window rows, window columns, rows, columns].
  const Shape samples = {out[0] * fields, size[0], size[1], out[1], out[2]};
  const Value offsets =
      graph.cast(graph.reshape(node.input(2), {samples[0], size[0] * size[1], 2, out[1], out[2]}), DataType::F32);
  std::vector<std::vector<Tap>> taps;
  for (const int64_t axis : {0, 1}) {
    const Value regular = graph.apply(kAdd, {graph.ramp(5, 1 + axis, size[axis], window.dilations[axis]),
                                             graph.ramp(5, 3 + axis, out[1 + axis], window.strides[axis])});
    const Value x =
        graph.apply(kAdd, {graph.cast(graph.apply(kSubtract, regular, window.padBefore[axis]), DataType::F32),
                           graph.reshape(graph.slice(offsets, 2, axis, 1), samples)});
    taps.push_back(linearTaps(graph, x, image.dim(2 + axis)));
  }
  const Value split = graph.reshape(graph.cast(node.input(), DataType::F32),
                                    {samples[0], image.dim(1) / fields, image.dim(2), image.dim(3)});
  Value patches =
      graph.cast(graph.moveAxis(sample(graph, split, graph.ramp(5, 0, samples[0]), taps), 5, 1), image.element);
  if (const auto mask = node.optionalInput(4))
    patches =
        graph.apply(kMultiply, {patches, graph.reshape(*mask, {samples[0], 1, size[0], size[1], out[1], out[2]})});
  const Value sums =
      graph.emit(MatMul(), {graph.reshape(node.input(1), {groups, out[3] / groups, weights.countFrom(1)}),
                            graph.reshape(patches, {out[0], groups, weights.countFrom(1), out[1] * out[2]})});
  const Value result = graph.reshape(sums, {out[0], out[3], out[1], out[2]});
  return node.optionalInput(3) ? graph.apply(kAdd, {result, alongChannels(graph, node.input(3), 4)}) : result;
}

}  // namespace

LoweringTable samplingOperators() {
  return {{"DeformConv", deformableConvolution}, {"GridSample", gridSample}, {"RoiAlign", regionAlign}};
}

}  // namespace poprt::compiler::onnx
