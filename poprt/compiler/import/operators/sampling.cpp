// Reads an image at coordinates that are known only at run time.
#include "poprt/compiler/import/operators/registry.hpp"

namespace poprt::compiler {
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
      : graph_(node.graph), mode_(node.text("mode", "linear")), padding_(node.text("padding_mode", "zeros")), alignsCorners_(node.flag("align_corners")) {
    if (mode_.starts_with("bi")) mode_.erase(0, 2);
    if (mode_ != "nearest" && mode_ != "linear" && mode_ != "cubic") fail("unknown mode '{}'", mode_);
    if (padding_ != "zeros" && padding_ != "border" && padding_ != "reflection") fail("unknown padding_mode '{}'", padding_);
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
      const Value weight = reach == 1 ? polynomial(distance, {-1, 1}) : offset == 0 || offset == 1 ? polynomial(distance, {1.25, -2.25, 0, 1}) : polynomial(distance, {-0.75, 3.75, -6, 3});
      taps.push_back(padded(graph_.apply(kAdd, floor, offset), weight, size));
    }
    return taps;
  }

 private:
  /// From the highest power down.
  Value polynomial(Value x, std::initializer_list<double> coefficients) {
    Value sum = graph_.scalarLike(x, 0);
    for (const double coefficient : coefficients) sum = graph_.apply(kAdd, graph_.apply(kMultiply, {sum, x}), coefficient);
    return sum;
  }

  Tap padded(Value position, Value weight, int64_t size) {
    if (padding_ == "reflection" && size > 1) {
      const double edge = alignsCorners_ ? 0 : -0.5;
      const double width = size - 1 - 2 * edge;
      const Value phase = graph_.apply(kRemainder, graph_.apply(kAbs, {graph_.apply(kSubtract, position, edge)}), 2 * width);
      position = polynomial(graph_.apply(kAbs, {graph_.apply(kSubtract, phase, width)}), {-1, width + edge});
    }
    const Value inside = graph_.clamp(position, 0, size - 1);
    if (padding_ == "zeros") weight = graph_.apply(kSelect, {graph_.apply(kEqual, {inside, position}), weight, graph_.scalarLike(weight, 0)});
    return {graph_.cast(inside, DataType::S64), weight};
  }

  Builder& graph_;
  std::string mode_;
  std::string padding_;
  bool alignsCorners_;
};

Results gridSample(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& image = node.inputType(0);
  const TensorType& grid = node.inputType(1);
  const int64_t rank = image.rank() - 2;
  if (rank < 1 || rank > Window::kMaxRank || grid.rank() != image.rank() || grid.dim(-1) != rank || grid.dim(0) != image.dim(0)) {
    fail("a grid of {} does not suit {}", toString(grid), toString(image));
  }
  graph.setKeepsFloat32(true);  // float16 cannot count the pixels of a large image.
  const DataType working = image.element == DataType::F64 ? DataType::F64 : DataType::F32;
  const Value coordinates = graph.cast(node.input(1), working);
  Sampler sampler(node);
  std::vector<Tap> taps = {{graph.ramp(grid.rank(), 0, image.dim(0), image.countFrom(2)), graph.scalarLike(coordinates, 1)}};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const std::vector<Tap> earlier = std::exchange(taps, {});
    // The grid has the last axis first.
    for (const Tap& own : sampler.tapsAlong(graph.slice(coordinates, rank + 1, rank - 1 - axis, 1), image.dim(axis + 2))) {
      const Value offset = graph.apply(kMultiply, own.position, image.countFrom(axis + 3));
      for (const Tap& tap : earlier) taps.push_back({graph.apply(kAdd, {tap.position, offset}), graph.apply(kMultiply, {tap.weight, own.weight})});
    }
  }

  const Value pixels = graph.reshape(graph.moveAxis(graph.cast(node.input(), working), 1, rank + 1), {image.dim(0) * image.countFrom(2), image.dim(1)});
  Value sum = graph.scalarLike(pixels, 0);
  for (const auto& [position, weight] : taps) {
    const Value values = graph.emit(Gather{0}, {pixels, graph.reshape(position, {grid.shape.begin(), grid.shape.end() - 1})});
    sum = graph.apply(kAdd, {sum, graph.apply(kMultiply, {values, weight})});
  }
  return graph.cast(graph.moveAxis(sum, rank + 1, 1), image.element);
}

}  // namespace

LoweringTable samplingOperators() { return {{"GridSample", gridSample}}; }

}  // namespace poprt::compiler
