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
  std::optional<Value> isInside;  // Where this is false, the tap reads padding, which is zero.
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
  std::vector<Tap> tapsAlong(Value coordinates, const Size& size) {
    const Value span = graph_.sizeLike(coordinates, alignsCorners_ ? size - 1 : size);
    const Value shifted = graph_.apply(kMultiply, {graph_.apply(kAdd, coordinates, 1), span});
    const Value x = graph_.apply(kDivide, graph_.apply(kSubtract, shifted, alignsCorners_ ? 0 : 1), 2);
    if (mode_ == "nearest") return {padded(graph_.apply(kRound, {x}), graph_.scalarLike(x, 1), size)};
    const Value floor = graph_.apply(kFloor, {x});
    const Value fraction = graph_.apply(kSubtract, {x, floor});
    std::vector<Tap> taps;
    const int reach = mode_ == "linear" ? 1 : 2;
    for (int offset = 1 - reach; offset <= reach; ++offset) {
      const Value distance = graph_.apply(kAbs, {graph_.apply(kSubtract, fraction, offset)});
      const Value weight = reach == 1                   ? polynomialOf(graph_, distance, {-1, 1})
                           : offset == 0 || offset == 1 ? polynomialOf(graph_, distance, {1.25, -2.25, 0, 1})
                                                        : polynomialOf(graph_, distance, {-0.75, 3.75, -6, 3});
      taps.push_back(padded(graph_.apply(kAdd, floor, offset), weight, size));
    }
    return taps;
  }

 private:
  Tap padded(Value position, Value weight, const Size& size) {
    if (padding_ == "reflection" && !isProvenAtMost(size, 1)) {
      const double edge = alignsCorners_ ? 0 : -0.5;
      const Value width = graph_.sizeLike(position, maxOf(alignsCorners_ ? size - 1 : size, 1));
      const Value distance = graph_.apply(kAbs, {graph_.apply(kSubtract, position, edge)});
      const Value phase = graph_.apply(kRemainder, {distance, graph_.apply(kMultiply, width, 2)});
      position = graph_.apply(
          kSubtract, {graph_.apply(kAdd, width, edge), graph_.apply(kAbs, {graph_.apply(kSubtract, {phase, width})})});
    }
    const Value inside = graph_.apply(kMin, {graph_.apply(kMax, position, 0), graph_.sizeLike(position, size - 1)});
    Tap tap{graph_.cast(inside, DataType::S64), weight};
    if (padding_ == "zeros") tap.isInside = graph_.apply(kEqual, {inside, position});
    return tap;
  }

  Builder& graph_;
  std::string mode_;
  std::string padding_;
  bool alignsCorners_;
};

/// From an image [N, C, spatial...], the samples [..., C] that an item's number and the taps along each axis give.
Value sample(Builder& graph, Value image, Value items, const std::vector<std::vector<Tap>>& tapsOfAxes) {
  const TensorType& type = graph.typeOf(image);
  std::vector<Tap> taps = {
      {graph.apply(kMultiply, {items, graph.size(type.elementsFrom(2))}), graph.scalarLike(image, 1)}};
  for (int64_t axis = 2; axis < type.rank(); ++axis) {
    const std::vector<Tap> earlier = std::exchange(taps, {});
    for (const Tap& own : tapsOfAxes[axis - 2]) {
      const Value offset = graph.apply(kMultiply, {own.position, graph.size(type.elementsFrom(axis + 1))});
      for (const Tap& tap : earlier) {
        const auto isInside =
            tap.isInside && own.isInside ? graph.apply(kAnd, {*tap.isInside, *own.isInside}) : own.isInside;
        taps.push_back(
            {graph.apply(kAdd, {tap.position, offset}), graph.apply(kMultiply, {tap.weight, own.weight}), isInside});
      }
    }
  }
  const Value pixels =
      graph.reshape(graph.moveAxis(image, 1, type.rank() - 1), {type.size(0) * type.elementsFrom(2), type.size(1)});
  Value sum = graph.scalarLike(pixels, 0);
  const auto forAllChannels = [&](Value value) {
    Sizes column = graph.shapeOf(value);
    column.push_back(1);
    return graph.reshape(value, column);
  };
  for (const auto& [position, weight, isInside] : taps) {
    Value term = graph.apply(kMultiply, {graph.emit(Gather{0}, {pixels, position}), forAllChannels(weight)});
    // A weight of zero would not do: the pixel at the edge may be infinite.
    if (isInside) term = graph.apply(kSelect, {forAllChannels(*isInside), term, graph.scalarLike(term, 0)});
    sum = graph.apply(kAdd, {sum, term});
  }
  return sum;
}

Results gridSample(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& image = node.inputType(0);
  const TensorType& grid = node.inputType(1);
  const int64_t rank = image.rank() - 2;
  if (rank < 1 || rank > Window::kMaxRank || grid.rank() != image.rank() || grid.dim(-1) != rank ||
      isProvenDifferent(grid.size(0), image.size(0))) {
    fail("a grid of {} does not suit {}", toString(grid), toString(image));
  }
  graph.requireEqual(grid.size(0), image.size(0), "has a grid and an image that differ in their batch");
  graph.setKeepsFloat32(true);  // float16 cannot count the pixels of a large image.
  const DataType working = image.element == DataType::F64 ? DataType::F64 : DataType::F32;
  const Value coordinates = graph.cast(node.input(1), working);
  Sampler sampler(node);
  std::vector<std::vector<Tap>> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    // The grid has the last axis first.
    const Value own =
        graph.reshape(graph.slice(coordinates, rank + 1, rank - 1 - axis, 1), grid.shape.part(0, rank + 1));
    taps.push_back(sampler.tapsAlong(own, image.size(axis + 2)));
  }
  const Value samples = sample(graph, graph.cast(node.input(), working), graph.ramp(rank + 1, 0, image.size(0)), taps);
  return graph.cast(graph.moveAxis(samples, rank + 1, 1), image.element);
}

/// The grid for GridSample that an affine map gives: theta [N, axes, axes + 1] applied to each pixel's coordinates.
Results affineGrid(OnnxNode& node) {
  Builder& graph = node.graph;
  const Sizes size = shapeFromInput(node, 1);
  const int64_t axes = std::ssize(size) - 2;
  if ((axes != 2 && axes != 3) || !mayBeEqual(node.inputType().shape, {size.at(0), axes, axes + 1}))
    fail("theta of {} does not suit a size of {}", toString(node.inputType()), toString(size));
  graph.requireEqual(node.inputType().size(0), size.at(0), "has a theta and a size that differ in their batch");
  const bool alignsCorners = node.flag("align_corners");
  const DataType element = node.inputType().element;
  Sizes column = size.from(2);
  column.push_back(1);
  checkSizes(column);

  // Coordinates go from -1 to 1, with the last axis first. A final 1 picks up the translation.
  std::vector<Value> coordinates;
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const Size count = column.at(axis);
    const Value fromCentre =
        graph.cast(graph.apply(kSubtract, {graph.ramp(axes + 1, axis, count, 2), graph.size(count - 1)}), element);
    const Value span = graph.sizeLike(fromCentre, maxOf(alignsCorners ? count - 1 : count, 1));
    coordinates.push_back(graph.broadcast(graph.apply(kDivide, {fromCentre, span}), column));
  }
  coordinates.push_back(graph.filled({element, column}, 1));
  const Value pixels = graph.reshape(graph.concat(coordinates, axes), {column.product(), axes + 1});
  Sizes shape = size;
  shape.erase(1);
  shape.push_back(axes);
  return graph.reshape(graph.emit(MatMul(), {pixels, graph.transpose(node.input(), {0, 2, 1})}), shape);
}

/// The two pixels around each position. Any outside the axis is zero.
std::vector<Tap> linearTaps(Builder& graph, Value x, const Size& size) {
  std::vector<Tap> taps;
  for (const int offset : {0, 1}) {
    const Value position = graph.apply(kAdd, graph.apply(kFloor, {x}), offset);
    const Value inside = graph.apply(kMin, {graph.apply(kMax, position, 0), graph.sizeLike(position, size - 1)});
    const Value weight =
        graph.apply(kSubtract, {graph.scalarLike(x, 1), graph.apply(kAbs, {graph.apply(kSubtract, {x, position})})});
    taps.push_back({graph.cast(inside, DataType::S64), weight, graph.apply(kEqual, {inside, position})});
  }
  return taps;
}

Results regionAlign(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& image = node.inputType();
  const std::string transformation =
      node.text("coordinate_transformation_mode", node.opset < 16 ? "output_half_pixel" : "half_pixel");
  if (transformation != "half_pixel" && transformation != "output_half_pixel")
    fail("unknown coordinate_transformation_mode '{}'", transformation);
  const std::string mode = node.text("mode", "avg");
  if (mode != "avg" && mode != "max") fail("unknown mode '{}'", mode);
  if (image.rank() != 4) fail("{} is not an image", toString(image));
  graph.setKeepsFloat32(true);

  const bool centred = transformation == "half_pixel";
  const RoiAlign align{.height = image.size(2),
                       .bins = {node.integer("output_height", 1), node.integer("output_width", 1)},
                       .samples = std::max<int64_t>(0, node.integer("sampling_ratio", 0)),
                       .widensThin = !centred,
                       .largest = mode == "max"};
  const Value pixels = graph.reshape(graph.moveAxis(graph.cast(node.input(), DataType::F32), 1, 3),
                                     {image.size(0) * image.size(2), image.size(3), image.size(1)});
  const Value scaled =
      graph.apply(kMultiply, graph.cast(node.input(1), DataType::F32), node.number("spatial_scale", 1));
  const Value means = graph.emit(
      align, {pixels, graph.apply(kSubtract, scaled, centred ? 0.5 : 0), graph.cast(node.input(2), DataType::S64)});
  return graph.cast(graph.moveAxis(means, 3, 1), image.element);
}

Results regionPool(OnnxNode& node) {
  Builder& graph = node.graph;
  if (node.inputType().rank() != 4) fail("{} is not an image", toString(node.inputType()));
  graph.setKeepsFloat32(true);
  const double scale = node.number("spatial_scale", 1);
  const Value scales = graph.constant(Constant::of({DataType::F32, {5}}, {1, scale, scale, scale, scale}));
  const Value scaled =
      graph.cast(graph.apply(kMultiply, {graph.cast(node.input(1), DataType::F32), scales}), DataType::F64);
  // The cast rounds towards zero, so this rounds halves away from it.
  const Value boxes =
      graph.cast(graph.apply(kAdd, {scaled, graph.apply(kMultiply, graph.apply(kSign, {scaled}), 0.5)}), DataType::S32);
  return graph.moveAxis(
      graph.emit(RoiPool{node.required<Shape>("pooled_shape")}, {graph.moveAxis(node.input(), 1, 3), boxes}), 3, 1);
}

/// TensorFlow's: boxes are top, left, bottom and right as shares of the image, and their corners are sampled.
Results cropAndResize(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2, 3});
  Builder& graph = node.graph;
  const TensorType& image = node.inputType();
  const Sizes size = shapeFromInput(node, 3);
  const Size boxes = node.inputType(2).elements();
  const std::string mode = node.text("mode", "bilinear");
  if (mode != "bilinear" && mode != "nearest") fail("unknown mode '{}'", mode);
  if (image.rank() != 4 || size.size() != 2) fail("cannot crop {} to {}", toString(image), toString(size));
  checkSizes({boxes, size.at(0), size.at(1)});
  graph.setKeepsFloat32(true);

  // Samples are [boxes, rows, columns].
  const Value corners = graph.cast(graph.reshape(node.input(1), {boxes, 4, 1}), DataType::F32);
  std::vector<std::vector<Tap>> taps;
  Value isInside = graph.filled({DataType::BOOL}, 1);
  for (const int64_t axis : {0, 1}) {
    const Value last = graph.sizeLike(corners, image.size(2 + axis) - 1);
    const Value start = graph.slice(corners, 1, axis, 1);
    const Value extent =
        graph.apply(kMultiply, {graph.apply(kSubtract, {graph.slice(corners, 1, axis + 2, 1), start}), last});
    const Value numbers = graph.apply(
        kSelect, {graph.sizes({DataType::BOOL}, {oneIfEqual(size.at(axis), 1)}), graph.scalarLike(start, 0.5),
                  graph.cast(graph.ramp(3, 1 + axis, size.at(axis)), DataType::F32)});
    const Value step = graph.apply(kDivide, {extent, graph.sizeLike(extent, maxOf(size.at(axis) - 1, 1))});
    const Value x = graph.apply(kAdd, {graph.apply(kMultiply, {start, last}), graph.apply(kMultiply, {numbers, step})});
    // Rounding may put the last sample of a box that ends at the image's edge a little past it.
    const Value clamped = graph.apply(kMin, {graph.apply(kMax, x, 0), last});
    const Value overhang = graph.apply(kAbs, {graph.apply(kSubtract, {x, clamped})});
    isInside =
        graph.apply(kAnd, {isInside, graph.apply(kLessOrEqual, {overhang, graph.apply(kMultiply, last, 0x1p-22)})});
    const Value position = mode == "nearest" ? graph.apply(kFloor, {graph.apply(kAdd, clamped, 0.5)}) : clamped;
    taps.push_back(linearTaps(graph, position, image.size(2 + axis)));
    if (mode == "nearest") taps.back().pop_back();
  }
  const Value items = graph.apply(
      kWrapIndex, {graph.cast(graph.reshape(node.input(2), {boxes, 1, 1}), DataType::S64), graph.size(image.size(0))});
  const Value crops = graph.moveAxis(sample(graph, graph.cast(node.input(), DataType::F32), items, taps), 3, 1);
  const Value outside = graph.scalarLike(crops, node.number("extrapolation_value", 0));
  return graph.cast(graph.apply(kSelect, {graph.reshape(isInside, {boxes, 1, size.at(0), size.at(1)}), crops, outside}),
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
  return {
      {"AffineGrid", affineGrid, kRoundsOnce},
      {"DeformConv", deformableConvolution},
      {"GridSample", gridSample},
      {"MaxRoiPool", regionPool, kRoundsOnce},
      {"RoiAlign", regionAlign},
      {"com.microsoft::CropAndResize", cropAndResize},
  };
}

}  // namespace poprt::compiler::onnx
