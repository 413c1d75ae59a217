// Resizing, one axis at a time. Each output position is a weighted sum of a few inputs, worked out when compiling.
#include <algorithm>
#include <cmath>
#include <limits>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/open_resize.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

constexpr int64_t kMaxTaps = int64_t{1} << 26;  // Of all positions of an axis together.

struct Axis {
  int64_t index;
  int64_t from;
  int64_t to;
  float scale;
  float start = 0;  // Of the region, as a share of the input.
  float end = 1;
  bool scaleIsRatio = false;  // The scale is `to / from`, rounded.
};

class Resizer {
 public:
  Resizer(OnnxNode& node, bool legacy)
      : graph_(node.graph),
        mode_(node.text("mode", "nearest")),
        transformation_(legacy ? "asymmetric" : node.text("coordinate_transformation_mode", "half_pixel")),
        rounding_(legacy ? "" : node.text("nearest_mode", "round_prefer_floor")),
        cubic_(node.number("cubic_coeff_a", -0.75F)),
        outside_(node.number("extrapolation_value", 0)),
        excludesOutside_(node.flag("exclude_outside")),
        antialiases_(node.flag("antialias")) {
    if (mode_ == "bilinear") mode_ = "linear";
    if (mode_ != "nearest" && mode_ != "linear" && mode_ != "cubic") fail("unknown mode '{}'", mode_);
  }

  bool crops() const { return transformation_ == "tf_crop_and_resize"; }

  Value resize(Value x, std::vector<Axis> axes) {
    const DataType element = graph_.typeOf(x).element;
    if (mode_ != "nearest") x = graph_.cast(x, element == DataType::F64 ? element : DataType::F32);
    // With antialiasing, integers are rounded after each axis, the last first, as Pillow and ONNX Runtime do.
    const bool roundsEachAxis = antialiases_ && mode_ != "nearest" && isInteger(element);
    if (roundsEachAxis) std::ranges::sort(axes, std::greater(), &Axis::index);
    for (const Axis& axis : axes) {
      if (axis.from == 0 && axis.to > 0) fail("an empty axis cannot be resized");
      if (axis.to > kMaxTaps) fail("a size of {} is past the limit of {}", axis.to, kMaxTaps);
      if (axis.to == axis.from && axis.scale == 1 && !crops()) continue;
      x = mode_ == "nearest" ? pick(x, axis) : interpolate(x, axis);
      if (roundsEachAxis) x = saturated(graph_.apply(kFloor, {graph_.apply(kAdd, x, 0.5)}), element);
    }
    if (mode_ == "cubic" && isInteger(element)) x = saturated(x, element);
    for (const Axis& axis : crops() ? axes : std::vector<Axis>()) {
      std::vector<bool> inside;
      inside.reserve(axis.to);
      for (int64_t position = 0; position < axis.to; ++position)
        inside.push_back(sourceOf(position, axis) >= 0 && sourceOf(position, axis) <= axis.from - 1);
      x = graph_.apply(kSelect, {along(x, axis, DataType::BOOL, inside), x, graph_.scalarLike(x, outside_)});
    }
    return graph_.cast(x, element);
  }

  ResizeMode mode() const { return {mode_, transformation_, rounding_, cubic_, excludesOutside_, antialiases_}; }

 private:
  /// A cubic filter overshoots the range of its inputs.
  Value saturated(Value x, DataType element) {
    return withElementType(element, [&]<typename T>() {
      return graph_.clamp(x, static_cast<double>(std::numeric_limits<T>::lowest()),
                          static_cast<double>(std::numeric_limits<T>::max()));
    });
  }

  /// In float32, so that floor and ceil fall as they do in other runtimes.
  float sourceOf(int64_t position, const Axis& axis) const { return sourceAtScale(position, axis, axis.scale); }

  template <typename Real>
  Real sourceAtScale(int64_t position, const Axis& axis, Real scale) const {
    const auto x = static_cast<Real>(position);
    const auto from = static_cast<Real>(axis.from);
    const auto to = static_cast<Real>(axis.to);
    const Real length = scale * from;
    const Real centred = (x + 0.5F) / scale - 0.5F;
    if (transformation_ == "half_pixel") return centred;
    if (transformation_ == "half_pixel_symmetric") return from / 2 * (1 - to / length) + centred;
    if (transformation_ == "pytorch_half_pixel") return axis.to > 1 ? centred : 0;
    if (transformation_ == "asymmetric") return x / scale;
    if (transformation_ == "tf_half_pixel_for_nn") return (x + 0.5F) / scale;
    const Real last = (std::abs(length - to) < 1e-3F ? to : length) - 1;
    if (transformation_ == "align_corners") return axis.to > 1 ? x * (from - 1) / last : 0;
    if (!crops()) fail("unknown coordinate_transformation_mode '{}'", transformation_);
    if (axis.to == 1) return (axis.start + axis.end) / 2 * (from - 1);
    return axis.start * (from - 1) + x * (axis.end - axis.start) * (from - 1) / last;
  }

  /// The same, but one that lies exactly between two inputs is given as such, so that nearest_mode decides the tie.
  float sourceWithTies(int64_t position, const Axis& axis) const {
    if (!axis.scaleIsRatio || !rounding_.starts_with("round_prefer")) return sourceOf(position, axis);
    const double precise = sourceAtScale(position, axis, static_cast<double>(axis.to) / static_cast<double>(axis.from));
    const double tie = std::floor(precise) + 0.5;
    return std::abs(precise - tie) < 1e-9 ? static_cast<float>(tie) : sourceOf(position, axis);
  }

  float nearest(float x, const Axis& axis) const {
    if (rounding_.empty()) return axis.scale < 1 ? std::ceil(x) : std::floor(x);
    if (rounding_ == "round_prefer_floor") return std::ceil(x - 0.5F);
    if (rounding_ == "round_prefer_ceil") return std::floor(x + 0.5F);
    if (rounding_ != "floor" && rounding_ != "ceil") fail("unknown nearest_mode '{}'", rounding_);
    return rounding_ == "floor" ? std::floor(x) : std::ceil(x);
  }

  double weightAt(double distance) const {
    const double d = std::abs(distance);
    if (mode_ == "linear") return std::max(0.0, 1 - d);
    if (d <= 1) return ((cubic_ + 2) * d - (cubic_ + 3)) * d * d + 1;
    return d < 2 ? cubic_ * (((d - 5) * d + 8) * d - 4) : 0;
  }

  static int64_t clamped(double position, const Axis& axis) {
    return position > 0 ? static_cast<int64_t>(std::min<double>(position, axis.from - 1)) : 0;
  }

  Value along(Value x, const Axis& axis, DataType element, const auto& values) {
    Shape shape(graph_.typeOf(x).rank(), 1);
    shape[axis.index] = axis.to;
    return graph_.constant(Constant::of({element, shape}, values));
  }

  Value take(Value x, const Axis& axis, const Shape& sources) {
    return graph_.emit(Gather{axis.index}, {x, graph_.indices({axis.to}, sources)});
  }

  Value pick(Value x, const Axis& axis) {
    Shape sources(axis.to);
    for (int64_t position = 0; position < axis.to; ++position)
      sources[position] = clamped(nearest(sourceWithTies(position, axis), axis), axis);
    return take(x, axis, sources);
  }

  Value interpolate(Value x, const Axis& axis) {
    const double shrink = antialiases_ ? std::min(axis.scale, 1.0F) : 1;
    const double reach = std::ceil((mode_ == "linear" ? 1 : 2) / shrink);
    if (reach * std::max<int64_t>(axis.to, 1024) > kMaxTaps) fail("the filter is past the limit of {} taps", kMaxTaps);
    const auto taps = static_cast<int64_t>(2 * reach);
    std::vector sources(taps, Shape(axis.to));
    std::vector weights(taps, std::vector<double>(axis.to));
    for (int64_t position = 0; position < axis.to; ++position) {
      const double centre = sourceOf(position, axis);
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double source = std::floor(centre) - reach + 1 + tap;
        sources[tap][position] = clamped(source, axis);
        const bool excluded = excludesOutside_ && source != sources[tap][position];
        total += weights[tap][position] = excluded ? 0 : weightAt((source - centre) * shrink);
      }
      for (std::vector<double>& each : weights) each[position] /= total == 0 ? 1 : total;
    }
    std::optional<Value> sum;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Value term = graph_.apply(
          kMultiply, {take(x, axis, sources[tap]), along(x, axis, graph_.typeOf(x).element, weights[tap])});
      sum = sum ? graph_.apply(kAdd, {*sum, term}) : term;
    }
    return *sum;
  }

  Builder& graph_;
  std::string mode_;
  std::string transformation_;
  std::string rounding_;  // Empty before opset 11.
  double cubic_;
  float outside_;
  bool excludesOutside_;
  bool antialiases_;
};

/// An input that is absent or empty gives none.
std::vector<float> numbersOf(const OnnxNode& node, std::size_t input) {
  return node.optionalInput(input) ? node.constantInput(input).values<float>() : std::vector<float>();
}

std::vector<Axis> byScales(const TensorType& type, const Shape& indices, const std::vector<float>& scales) {
  if (scales.size() != indices.size()) fail("it needs a scale or a size for each of {} axes", indices.size());
  std::vector<Axis> axes;
  for (const int64_t index : indices) {
    const float scale = scales[axes.size()];
    if (std::isnan(scale) || scale <= 0 || scale > kMaxTaps) fail("a scale cannot be {}", scale);
    axes.push_back({index, type.dim(index), static_cast<int64_t>(scale * static_cast<float>(type.dim(index))), scale});
  }
  return axes;
}

std::vector<Axis> bySizes(const TensorType& type, const Shape& indices, const Shape& sizes, const std::string& policy) {
  if (sizes.size() != indices.size()) fail("it needs a size for each of {} axes", indices.size());
  checkShape(sizes);
  std::vector<Axis> axes;
  for (const int64_t index : indices) {
    const int64_t size = sizes[axes.size()];
    axes.push_back({index, type.dim(index), size,
                    type.dim(index) == 0 ? 1 : static_cast<float>(size) / static_cast<float>(type.dim(index))});
  }
  for (Axis& axis : axes) axis.scaleIsRatio = policy == "stretch";
  if (policy == "stretch" || axes.empty()) return axes;
  if (policy != "not_larger" && policy != "not_smaller") fail("unknown keep_aspect_ratio_policy '{}'", policy);
  const auto [least, most] = std::ranges::minmax(axes, {}, &Axis::scale);
  for (Axis& axis : axes) {
    axis.scale = (policy == "not_larger" ? least : most).scale;
    axis.to =
        static_cast<int64_t>(std::min<float>(std::round(axis.scale * static_cast<float>(axis.from)), kMaxElements));
  }
  return axes;
}

/// Resizes the open axes, and takes them out of the lists.
Value resizeOpenAxes(const Resizer& resizer, OnnxNode& node, Shape& indices, std::vector<float>& scales, Sizes& sizes) {
  Value x = node.input();
  if (std::max(scales.size(), sizes.size()) != indices.size()) return x;  // byScales and bySizes refuse it.
  for (int64_t position = std::ssize(indices) - 1; position >= 0; --position) {
    const int64_t axis = indices[position];
    const Size from = node.inputType().size(axis);
    if (from.isFixed() && (sizes.empty() || sizes.at(position).isFixed())) continue;
    if (sizes.empty()) {
      x = resizeOpenAxis(node.graph, resizer.mode(), x, axis, scaledSize(from, scales[position]), scales[position]);
      scales.erase(scales.begin() + position);
    } else {
      x = resizeOpenAxis(node.graph, resizer.mode(), x, axis, sizes.at(position), std::nullopt);
      sizes.erase(position);
    }
    indices.erase(indices.begin() + position);
  }
  return x;
}

Results upsample(OnnxNode& node) {
  Resizer resizer(node, true);
  auto scales = node.attribute<std::vector<float>>("scales").value_or(numbersOf(node, 1));
  Shape indices = identityPermutation(node.inputType().rank());
  Sizes none;
  const Value x = resizeOpenAxes(resizer, node, indices, scales, none);
  return resizer.resize(x, byScales(node.inputType(), indices, scales));
}

Results resize(OnnxNode& node) {
  if (node.opset < 11) return upsample(node);
  Resizer resizer(node, false);
  const TensorType& type = node.inputType();
  Shape indices = normalizeAxes(node.attribute<Shape>("axes").value_or(identityPermutation(type.rank())), type.rank());
  const std::string policy = node.text("keep_aspect_ratio_policy", "stretch");
  std::vector<float> scales = numbersOf(node, 2);
  Sizes sizes = node.optionalInput(3) ? shapeFromInput(node, 3) : Sizes();
  if (!scales.empty() && !sizes.empty()) fail("it takes scales or sizes, not both");
  // Under another policy, each axis depends on the sizes of all.
  const Value x =
      policy == "stretch" || sizes.empty() ? resizeOpenAxes(resizer, node, indices, scales, sizes) : node.input();
  std::vector<Axis> axes = sizes.empty() ? byScales(type, indices, scales) : bySizes(type, indices, sizes, policy);
  if (resizer.crops()) {
    const std::vector<float> region = numbersOf(node, 1);
    if (region.size() != 2 * axes.size()) fail("roi needs a start and an end for each of {} axes", axes.size());
    for (std::size_t index = 0; index < axes.size(); ++index) {
      axes[index].start = region[index];
      axes[index].end = region[index + axes.size()];
    }
  }
  return resizer.resize(x, axes);
}

}  // namespace

LoweringTable resizeOperators() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace poprt::compiler::onnx
