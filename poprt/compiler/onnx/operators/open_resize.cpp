#include "poprt/compiler/onnx/operators/open_resize.hpp"

#include <cmath>
#include <numeric>

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// Follows the formulas of resize.cpp, with a node for each of their operations.
class OpenAxisResizer {
 public:
  OpenAxisResizer(Builder& graph, const ResizeMode& how, Value x, int64_t axis, Size to, std::optional<float> scale)
      : graph_(graph),
        how_(how),
        x_(x),
        axis_(axis),
        from_(graph.typeOf(x).size(axis)),
        to_(std::move(to)),
        scale_(scale) {}

  Value resize() {
    const Size factor = divideExactly(to_, from_).value_or(0);
    if (isProvenEqual(factor, 1) && how_.transformation != "tf_crop_and_resize") return x_;
    if (factor.isFixed() && factor.number() > 1 && repeatsElements()) return repeat(factor.number());
    if (how_.antialiases || how_.excludesOutside) throw OpenSizeError("antialias and exclude_outside need fixed sizes");
    graph_.requireAtMost(oneIfEqual(from_, 0) * to_, 0, "cannot resize an empty axis");
    graph_.setKeepsFloat32(true);
    return how_.mode == "nearest" ? take(unlessUnchanged(nearest(), graph_.cast(graph_.ramp(1, 0, to_), DataType::F32)))
                                  : interpolate();
  }

 private:
  /// Whether, at a whole scale, each position comes from itself over the scale, rounded down.
  bool repeatsElements() const {
    if (how_.mode != "nearest") return false;
    if (how_.transformation == "half_pixel" || how_.transformation == "pytorch_half_pixel")
      return how_.rounding.starts_with("round_prefer");
    return how_.transformation == "asymmetric" && (how_.rounding.empty() || how_.rounding == "floor");
  }

  /// As a gather, which transpositions sink through, so that channels stay last.
  Value repeat(int64_t times) {
    const Value sources = graph_.reshape(graph_.broadcast(graph_.ramp(2, 0, from_), {from_, times}), {to_});
    return graph_.emit(Gather{axis_}, {x_, sources});
  }

  /// An axis whose size a request leaves as it is stays untouched, whatever the formulas would make of it.
  Value unlessUnchanged(Value resized, Value untouched) {
    if (scale_ || isProvenDifferent(from_, to_)) return resized;
    return graph_.apply(kSelect, {graph_.sizes({DataType::BOOL}, {oneIfEqual(from_, to_)}), untouched, resized});
  }

  /// Where in the input each position of the result lies.
  Value sources(DataType real) {
    const auto number = [&](const Size& size) { return graph_.cast(graph_.size(size), real); };
    const Value x = graph_.cast(graph_.ramp(1, 0, to_), real);
    const Value scale = scale_ ? graph_.filled({real}, *scale_) : graph_.apply(kDivide, {number(to_), number(from_)});
    const Value middle = graph_.apply(kDivide, {graph_.apply(kAdd, x, 0.5), scale});
    const Value centred = graph_.apply(kSubtract, middle, 0.5);
    const auto unlessLone = [&](Value value) {
      return graph_.apply(kSelect, {graph_.apply(kLessOrEqual, number(to_), 1), graph_.scalarLike(value, 0), value});
    };
    if (how_.transformation == "half_pixel") return centred;
    if (how_.transformation == "pytorch_half_pixel") return unlessLone(centred);
    if (how_.transformation == "asymmetric") return graph_.apply(kDivide, {x, scale});
    if (how_.transformation == "tf_half_pixel_for_nn") return middle;
    if (how_.transformation != "align_corners")
      throw OpenSizeError(formatted("coordinate_transformation_mode '{}' needs fixed sizes", how_.transformation));
    const Value length = scale_ ? graph_.apply(kMultiply, {scale, number(from_)}) : number(to_);
    return unlessLone(
        graph_.apply(kDivide, {graph_.apply(kMultiply, {x, number(from_ - 1)}), graph_.apply(kSubtract, length, 1)}));
  }

  Value nearest() {
    Value source = sources(DataType::F32);
    if (how_.rounding.empty()) return graph_.apply(scale_.value() < 1 ? kCeil : kFloor, {source});
    if (how_.rounding == "floor" || how_.rounding == "ceil")
      return graph_.apply(how_.rounding == "floor" ? kFloor : kCeil, {source});
    if (!scale_) {  // The ratio is rounded, which must not decide a tie.
      const Value precise = sources(DataType::F64);
      const Value tie = graph_.apply(kAdd, graph_.apply(kFloor, {precise}), 0.5);
      const Value isTie = graph_.apply(kLess, graph_.apply(kAbs, {graph_.apply(kSubtract, {precise, tie})}), 1e-9);
      source = graph_.apply(kSelect, {isTie, graph_.cast(tie, DataType::F32), source});
    }
    if (how_.rounding == "round_prefer_floor") return graph_.apply(kCeil, {graph_.apply(kSubtract, source, 0.5)});
    if (how_.rounding != "round_prefer_ceil") fail("unknown nearest_mode '{}'", how_.rounding);
    return graph_.apply(kFloor, {graph_.apply(kAdd, source, 0.5)});
  }

  /// The input at these whole positions, or at its nearer end.
  Value take(Value positions) {
    const Value indices = graph_.apply(kMax, graph_.cast(positions, DataType::S64), 0);
    return graph_.emit(Gather{axis_}, {x_, graph_.apply(kMin, {indices, graph_.size(from_ - 1)})});
  }

  /// Of a tap whose distance is at most 1 if it `isNear`, and otherwise from 1 to 2.
  Value weightAt(Value distance, bool isNear) {
    const auto polynomial = [&](std::initializer_list<double> coefficients) {
      Value sum = graph_.scalarLike(distance, 0);
      for (const double each : coefficients) sum = graph_.apply(kAdd, graph_.apply(kMultiply, {sum, distance}), each);
      return sum;
    };
    const double a = how_.cubic;
    if (how_.mode == "linear") return polynomial({-1, 1});
    return isNear ? polynomial({a + 2, -a - 3, 0, 1}) : polynomial({a, -5 * a, 8 * a, -4 * a});
  }

  Value interpolate() {
    const DataType element = graph_.typeOf(x_).element;
    if (!isFloat(element)) throw OpenSizeError("interpolating integers needs fixed sizes");
    x_ = graph_.widened(x_);
    const Value centre = graph_.cast(
        unlessUnchanged(sources(DataType::F32), graph_.cast(graph_.ramp(1, 0, to_), DataType::F32)), DataType::F64);
    const int64_t reach = how_.mode == "linear" ? 1 : 2;
    Sizes alongAxis(graph_.typeOf(x_).rank(), 1);
    alongAxis.set(axis_, to_);
    std::optional<Value> sum;
    Value middleTap{};
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const Value position = graph_.apply(kAdd, graph_.apply(kFloor, {centre}), static_cast<double>(tap));
      const Value weights =
          weightAt(graph_.apply(kAbs, {graph_.apply(kSubtract, {position, centre})}), tap == 0 || tap == 1);
      const Value taken = take(position);
      if (tap == 0) middleTap = taken;
      const Value term =
          graph_.apply(kMultiply, {taken, graph_.reshape(graph_.cast(weights, graph_.typeOf(x_).element), alongAxis)});
      sum = sum ? graph_.apply(kAdd, {*sum, term}) : term;
    }
    // A weight of 0 would not keep a neighbour's NaN out.
    return graph_.cast(unlessUnchanged(*sum, middleTap), element);
  }

  Builder& graph_;
  const ResizeMode& how_;
  Value x_;
  int64_t axis_;
  Size from_;
  Size to_;
  std::optional<float> scale_;
};

}  // namespace

Size scaledSize(const Size& size, float scale) {
  constexpr int64_t kDenominator = 64;
  constexpr float kLargestScale = 1024;
  const float numerator = scale * kDenominator;
  if (!(scale > 0) || scale > kLargestScale || numerator != std::floor(numerator))
    throw OpenSizeError(
        formatted("an open size can be scaled only by a multiple of 1/{}, not by {}", kDenominator, scale));
  const auto whole = static_cast<int64_t>(numerator);
  const int64_t common = std::gcd(whole, kDenominator);
  return floorDivide(size * (whole / common), kDenominator / common);
}

Value resizeOpenAxis(Builder& graph, const ResizeMode& how, Value x, int64_t axis, const Size& to,
                     std::optional<float> scale) {
  return OpenAxisResizer(graph, how, x, axis, to, scale).resize();
}

}  // namespace poprt::compiler::onnx
