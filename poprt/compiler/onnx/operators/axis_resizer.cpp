#include "poprt/compiler/onnx/operators/axis_resizer.hpp"

#include "poprt/compiler/onnx/operators/formulas.hpp"

namespace poprt::compiler::onnx {

using enum Opcode;

ResizeMode::ResizeMode(OnnxNode& node, bool legacy)
    : mode(node.text("mode", "nearest")),
      transformation(legacy ? "asymmetric" : node.text("coordinate_transformation_mode", "half_pixel")),
      rounding(legacy ? "" : node.text("nearest_mode", "round_prefer_floor")),
      cubic(node.number("cubic_coeff_a", -0.75F)),
      outside(node.number("extrapolation_value", 0)),
      excludesOutside(node.flag("exclude_outside")),
      antialiases(node.flag("antialias")) {
  if (mode == "bilinear") mode = "linear";
  if (mode != "nearest" && mode != "linear" && mode != "cubic") fail("unknown mode '{}'", mode);
}

AxisResizer::AxisResizer(OnnxNode& node, const ResizeMode& how, ResizedAxis axis)
    : node_(node), graph_(node.graph), how_(how), axis_(std::move(axis)) {}

bool AxisResizer::changesNothing() const {
  return !how_.crops() && isProvenEqual(axis_.from, axis_.to) &&
         (axis_.scaleIsRatio || graph_.scalarOf(axis_.scale) == 1.0);
}

Value AxisResizer::resize(Value x) {
  constexpr int64_t kLongestAxis = int64_t{1} << 26;
  if (isProvenLess(kLongestAxis, axis_.to))
    fail("a size of {} is past the limit of {}", toString(axis_.to), kLongestAxis);
  graph_.requireAtMost(oneIfEqual(axis_.from, 0) * axis_.to, 0, "cannot resize an empty axis");
  if (const std::optional<int64_t> times = repeats()) {
    // As a gather, which transpositions sink through, so that channels stay last.
    const Value repeated = graph_.broadcast(graph_.ramp(2, 0, axis_.from), {axis_.from, *times});
    return graph_.emit(Gather{axis_.index}, {x, graph_.reshape(repeated, {axis_.to})});
  }
  if (!axis_.from.isFixed() || !axis_.to.isFixed() || !graph_.scalarOf(axis_.scale) || how_.crops())
    graph_.setKeepsFloat32(true);  // float16 cannot count the pixels.
  if (how_.mode != "nearest") return interpolate(x);
  return graph_.emit(Gather{axis_.index}, {x, clamped(unlessUnchanged(nearest(), positions(DataType::F32)))});
}

Value AxisResizer::fillOutside(Value x) {
  const Value source = sources(DataType::F32);
  const Value isInside = graph_.apply(kAnd, {graph_.apply(kLessOrEqual, {number(0), source}),
                                             graph_.apply(kLessOrEqual, {source, number(axis_.from - 1)})});
  return graph_.apply(kSelect, {alongAxis(isInside, x), x, graph_.scalarLike(x, how_.outside)});
}

/// Shapes [to, ...] to broadcast against `x` from the resized axis on.
Value AxisResizer::alongAxis(Value values, Value x) const {
  Sizes shape = graph_.shapeOf(values);
  while (std::ssize(shape) < graph_.typeOf(x).rank() - axis_.index) shape.push_back(1);
  return graph_.withRank(graph_.reshape(values, shape), graph_.typeOf(x).rank());
}

/// An axis that a request leaves as it is stays untouched, whatever the formulas would make of it.
Value AxisResizer::unlessUnchanged(Value resized, Value untouched) {
  if (how_.crops() || isProvenDifferent(axis_.from, axis_.to) || graph_.scalarOf(axis_.scale).value_or(1) != 1)
    return resized;
  const Value keepsSize = graph_.sizes({DataType::BOOL}, {oneIfEqual(axis_.from, axis_.to)});
  return graph_.apply(kSelect,
                      {graph_.apply(kAnd, {keepsSize, graph_.apply(kEqual, axis_.scale, 1)}), untouched, resized});
}

/// How often, if the result only repeats each element.
std::optional<int64_t> AxisResizer::repeats() const {
  const Size times = divideExactly(axis_.to, axis_.from).value_or(0);
  if (how_.mode != "nearest" || !times.isFixed() || times.number() < 2 ||
      (!axis_.scaleIsRatio && graph_.scalarOf(axis_.scale) != static_cast<double>(times.number())))
    return std::nullopt;
  const bool isCentred = how_.transformation == "half_pixel" || how_.transformation == "pytorch_half_pixel";
  const bool roundsDown = how_.transformation == "asymmetric" && (how_.rounding.empty() || how_.rounding == "floor");
  return roundsDown || (isCentred && how_.rounding.starts_with("round_prefer")) ? std::optional(times.number())
                                                                                : std::nullopt;
}

/// Where in the input each position of the result lies. In float32, floor and ceil fall as they do in other runtimes.
Value AxisResizer::sources(DataType real) {
  const auto times = [&](Value a, Value b) { return graph_.apply(kMultiply, {a, b}); };
  const auto over = [&](Value a, Value b) { return graph_.apply(kDivide, {a, b}); };
  const Value x = positions(real);
  const Value from = number(axis_.from, real);
  const Value to = number(axis_.to, real);
  const Value scale = axis_.scaleIsRatio ? over(to, from) : graph_.cast(axis_.scale, real);
  const auto unlessLone = [&](Value value, Value lone) {
    return graph_.apply(kSelect, {graph_.apply(kLessOrEqual, to, 1), lone, value});
  };
  const std::string& transformation = how_.transformation;
  if (transformation == "asymmetric") return over(x, scale);
  const Value middle = over(graph_.apply(kAdd, x, 0.5), scale);
  if (transformation == "tf_half_pixel_for_nn") return middle;
  const Value centred = graph_.apply(kSubtract, middle, 0.5);
  if (transformation == "half_pixel") return centred;
  if (transformation == "pytorch_half_pixel") return unlessLone(centred, number(0, real));
  const Value length = times(scale, from);
  if (transformation == "half_pixel_symmetric") {
    const Value unused = graph_.apply(kSubtract, {number(1, real), over(to, length)});
    return graph_.apply(kAdd, {times(graph_.apply(kDivide, from, 2), unused), centred});
  }
  const Value isWhole = graph_.apply(kLess, graph_.apply(kAbs, {graph_.apply(kSubtract, {length, to})}), 1e-3F);
  const Value last = graph_.apply(kSubtract, graph_.apply(kSelect, {isWhole, to, length}), 1);
  const Value span = number(axis_.from - 1, real);
  if (transformation == "align_corners") return unlessLone(over(times(x, span), last), number(0, real));
  if (!how_.crops()) fail("unknown coordinate_transformation_mode '{}'", transformation);
  const Value start = graph_.cast(axis_.start, real);
  const Value end = graph_.cast(axis_.end, real);
  const Value within = over(times(times(x, graph_.apply(kSubtract, {end, start})), span), last);
  return unlessLone(graph_.apply(kAdd, {times(start, span), within}),
                    times(graph_.apply(kDivide, graph_.apply(kAdd, {start, end}), 2), span));
}

Value AxisResizer::nearest() {
  Value source = sources(DataType::F32);
  const auto rounded = [&](Opcode how) { return graph_.apply(how, {source}); };
  if (how_.rounding.empty())
    return graph_.apply(kSelect, {graph_.apply(kLess, axis_.scale, 1), rounded(kCeil), rounded(kFloor)});
  if (how_.rounding == "floor" || how_.rounding == "ceil") return rounded(how_.rounding == "floor" ? kFloor : kCeil);
  if (axis_.scaleIsRatio) {  // Its rounding must not decide a tie.
    const Value precise = sources(DataType::F64);
    const Value tie = graph_.apply(kAdd, graph_.apply(kFloor, {precise}), 0.5);
    const Value isTie = graph_.apply(kLess, graph_.apply(kAbs, {graph_.apply(kSubtract, {precise, tie})}), 1e-9);
    source = graph_.apply(kSelect, {isTie, graph_.cast(tie, DataType::F32), source});
  }
  if (how_.rounding == "round_prefer_floor") return graph_.apply(kCeil, {graph_.apply(kSubtract, source, 0.5)});
  if (how_.rounding != "round_prefer_ceil") fail("unknown nearest_mode '{}'", how_.rounding);
  return graph_.apply(kFloor, {graph_.apply(kAdd, source, 0.5)});
}

/// Whole positions as indices, which stop at the ends of the input.
Value AxisResizer::clamped(Value positions) {
  const Value indices = graph_.apply(kMax, graph_.cast(positions, DataType::S64), 0);
  return graph_.apply(kMin, {indices, graph_.size(axis_.from - 1)});
}

Value AxisResizer::weightAt(Value distance) {
  if (how_.mode == "linear") return graph_.apply(kMax, polynomialOf(graph_, distance, {-1, 1}), 0);
  const double a = how_.cubic;
  const Value far = graph_.apply(
      kSelect, {graph_.apply(kLess, distance, 2), polynomialOf(graph_, distance, {a, -5 * a, 8 * a, -4 * a}),
                graph_.scalarLike(distance, 0)});
  return graph_.apply(
      kSelect, {graph_.apply(kLessOrEqual, distance, 1), polynomialOf(graph_, distance, {a + 2, -a - 3, 0, 1}), far});
}

Value AxisResizer::interpolate(Value x) {
  constexpr DataType kExact = DataType::F64;
  // Antialiasing stretches the filter by as much as the axis shrinks.
  Value shrink = number(1, kExact);
  Size reach = how_.mode == "linear" ? 1 : 2;
  if (how_.antialiases) {
    shrink = graph_.apply(kMin, {graph_.cast(axis_.scale, kExact), shrink});
    const Value stretched = graph_.apply(kCeil, {graph_.apply(kDivide, {number(reach, kExact), shrink})});
    const Value isEmpty = graph_.sizes({DataType::BOOL}, {oneIfEqual(axis_.to, 0)});
    reach = node_
                .sizesIn(graph_.apply(kSelect, {isEmpty, graph_.size(1), graph_.cast(stretched, DataType::S64)}),
                         "the scale")
                .at(0);
    constexpr int64_t kMostTaps = int64_t{1} << 26;
    graph_.requireAtMost(reach * axis_.to, kMostTaps, formatted("has a filter past the limit of {} taps", kMostTaps));
  }

  // These are [to, taps].
  const Value centre = graph_.reshape(
      graph_.cast(unlessUnchanged(sources(DataType::F32), positions(DataType::F32)), kExact), {axis_.to, 1});
  const Value offsets =
      graph_.cast(graph_.apply(kSubtract, {graph_.ramp(2, 1, 2 * reach), graph_.size(reach - 1)}), kExact);
  const Value wanted = graph_.apply(kAdd, {graph_.apply(kFloor, {centre}), offsets});
  const Value indices = clamped(wanted);
  Value weights =
      weightAt(graph_.apply(kAbs, {graph_.apply(kMultiply, {graph_.apply(kSubtract, {wanted, centre}), shrink})}));
  if (how_.excludesOutside)
    weights = graph_.apply(kSelect,
                           {graph_.apply(kEqual, {wanted, graph_.cast(indices, kExact)}), weights, number(0, kExact)});
  if (how_.excludesOutside || how_.antialiases) {
    const Value total = graph_.reduce(weights, Reduction::kSum, {1});
    weights = graph_.apply(
        kDivide, {weights, graph_.apply(kSelect, {graph_.apply(kEqual, total, 0), number(1, kExact), total})});
  }
  weights = graph_.cast(weights, graph_.typeOf(x).element);

  const auto ofTap = [&](Value table, const Size& tap) {
    return graph_.reshape(graph_.slice(table, 1, tap, 1), {axis_.to});
  };
  const auto take = [&](const Size& tap) { return graph_.emit(Gather{axis_.index}, {x, ofTap(indices, tap)}); };
  const Value middle = take(reach - 1);
  std::optional<Value> sum;
  if (constexpr int64_t kLongestSpeltOut = 16; isProvenAtMost(reach, kLongestSpeltOut) && reach.isFixed()) {
    for (int64_t tap = 0; tap < 2 * reach.number(); ++tap) {
      const Value taken = tap == reach.number() - 1 ? middle : take(tap);
      const Value term = graph_.apply(kMultiply, {taken, alongAxis(ofTap(weights, tap), x)});
      sum = sum ? graph_.apply(kAdd, {*sum, term}) : term;
    }
  } else {
    const Value taken = graph_.emit(Gather{axis_.index}, {x, indices});
    const Value terms = graph_.apply(kMultiply, {taken, alongAxis(weights, taken)});
    sum = graph_.reshape(graph_.reduce(terms, Reduction::kSum, {axis_.index + 1}), graph_.shapeOf(middle));
  }
  // A weight of 0 would not keep a neighbour's NaN out.
  return unlessUnchanged(*sum, middle);
}

}  // namespace poprt::compiler::onnx
