// Fourier transforms. The last axis of a signal is real, or real and imaginary.
#include <algorithm>

#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

struct Transform {
  Size length;
  bool inverse;
  bool oneSided;
};

/// Cuts the signals to this many samples or pads them with zeros, and gives a real one its imaginary parts.
Value asComplex(Builder& graph, Value x, const Size& samples) {
  const TensorType& type = graph.typeOf(x);
  const int64_t axis = type.rank() - 2;
  const Size kept = minOf(type.size(axis), samples);
  Sizes after(type.rank(), 0);
  after.set(axis, samples - kept);
  after.set(axis + 1, 2 - type.dim(-1));
  return graph.pad(graph.slice(x, axis, 0, kept), Shape(type.rank()), after, graph.scalarLike(x, 0));
}

/// The whole spectrum of a real signal, from its first half. The second is the first's conjugate, in reverse.
Value mirrored(Builder& graph, Value half, const Size& length) {
  const int64_t axis = graph.typeOf(half).rank() - 2;
  const Size missing = length - graph.typeOf(half).size(axis);
  if (isProvenEqual(missing, 0)) return half;
  const Value signs = graph.constant(Constant::of({graph.typeOf(half).element, {2}}, {1, -1}));
  return graph.concat({half, graph.apply(kMultiply, {graph.slice(half, axis, missing, missing, -1), signs})}, axis);
}

/// [..., samples, 1 or 2] -> [..., bins, 2], or [..., length, 1] if it is inverse and one-sided.
Value transform(Builder& graph, Value x, const Transform& how) {
  const TensorType& type = graph.typeOf(x);
  const auto& [length, inverse, oneSided] = how;
  const std::string complaint = formatted("takes 1 to {} points, not {}", Fourier::kMaxLength, toString(length));
  graph.requireAtMost(1, length, complaint);
  graph.requireAtMost(length, Fourier::kMaxLength, complaint);
  if (type.dim(-1) != 1 && type.dim(-1) != 2) fail("the last axis of {} must be 1 or 2", toString(type));
  graph.setKeepsFloat32(true);
  const Size half = floorDivide(length, 2) + 1;
  const Value signals =
      inverse && oneSided ? mirrored(graph, asComplex(graph, x, half), length) : asComplex(graph, x, length);
  Value result = graph.emit(Fourier{inverse}, {signals});
  if (oneSided)
    result = inverse ? graph.slice(result, type.rank() - 1, 0, 1) : graph.slice(result, type.rank() - 2, 0, half);
  return inverse ? graph.apply(kDivide, {result, graph.sizeLike(result, length)}) : result;
}

Size scalarInput(const OnnxNode& node, std::size_t index, const Size& fallback) {
  const Sizes values = node.optionalInput(index) ? node.sizes(index) : Sizes{fallback};
  if (values.size() != 1) fail("input {} must be one number", index);
  return values.at(0);
}

Results dft(OnnxNode& node) {
  const int64_t rank = node.inputType().rank();
  const Shape given = node.opset < 20 ? Shape{node.integer("axis", 1)} : node.optionalIntegers(2).value_or(Shape{-2});
  if (given.size() != 1) fail("the axis must be one number");
  const int64_t axis = normalizeAxis(given[0], rank);
  if (axis == rank - 1) fail("the last axis holds the real and imaginary parts");
  Transform how{node.inputType().size(axis), node.flag("inverse"), node.flag("onesided")};
  how.length = scalarInput(node, 1, how.inverse && how.oneSided ? 2 * (how.length - 1) : how.length);
  return node.graph.moveAxis(transform(node.graph, node.graph.moveAxis(node.input(), axis, rank - 2), how), rank - 2,
                             axis);
}

Results stft(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  if (type.rank() != 2 && type.rank() != 3) fail("the signal must be [batch, samples, 1 or 2], not {}", toString(type));
  const int64_t parts = type.elementsFrom(2).number();
  const Size samples = type.size(1);
  const Size step = scalarInput(node, 1, 0);
  const Size length = scalarInput(node, 3, node.optionalInput(2) ? node.inputType(2).elements() : samples);
  graph.requireAtMost(1, step, "needs a frame_step of at least 1");
  graph.requireAtMost(1, length, "needs a frame_length of at least 1");
  graph.requireAtMost(length, samples, "needs a signal of at least one frame");
  Value frames = graph.view(node.input(), {{type.size(0), floorDivide(samples - length, step) + 1, length, parts},
                                           {samples * parts, minOf(step, samples) * parts, parts, 1}});
  if (const auto window = node.optionalInput(2))
    frames = graph.apply(kMultiply, {frames, graph.reshape(*window, {length, 1})});
  return transform(graph, frames, {length, false, node.flag("onesided", true)});
}

/// One triangle for each mel band, over the bins of a one-sided spectrum.
Results melWeightMatrix(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto real = [&](Value value) { return graph.cast(value, DataType::F64); };
  const auto input = [&](std::size_t index) { return real(graph.reshape(node.input(index), {})); };
  const Size bands = scalarInput(node, 0, 0);
  const Size length = scalarInput(node, 1, 0);
  // The mel scale is a multiple of log(1 + hertz / 700), and the factor cancels.
  constexpr double kCornerHertz = 700;
  const auto pitchOf = [&](Value hertz) { return graph.apply(kLog1p, {graph.apply(kDivide, hertz, kCornerHertz)}); };
  const Value lowest = pitchOf(input(3));
  const Value step =
      graph.apply(kDivide, {graph.apply(kSubtract, {pitchOf(input(4)), lowest}), real(graph.size(bands + 2))});
  const Value pitches = graph.apply(kAdd, {graph.apply(kMultiply, {real(graph.ramp(1, 0, bands + 2)), step}), lowest});
  const Value hertz = graph.apply(kMultiply, graph.apply(kSubtract, graph.apply(kExp, {pitches}), 1), kCornerHertz);
  const Value corners = graph.apply(
      kFloor, {graph.apply(kDivide, {graph.apply(kMultiply, {hertz, real(graph.size(length + 1))}), input(2)})});

  const Value bins = real(graph.ramp(2, 0, floorDivide(length, 2) + 1));
  const Value peak = graph.slice(corners, 0, 1, bands);
  const Value foot = graph.apply(kSelect, {graph.apply(kLess, {bins, peak}), graph.slice(corners, 0, 0, bands),
                                           graph.slice(corners, 0, 2, bands)});
  const Value width = graph.apply(kMax, graph.apply(kAbs, {graph.apply(kSubtract, {foot, peak})}), 1);
  const Value fall = graph.apply(kDivide, {graph.apply(kAbs, {graph.apply(kSubtract, {bins, peak})}), width});
  return graph.cast(graph.apply(kMax, graph.apply(kSubtract, {graph.scalarLike(fall, 1), fall}), 0),
                    elementTypeOf(node.integer("output_datatype", static_cast<int>(DataType::F32))));
}

}  // namespace

LoweringTable signalOperators() {
  return {{"DFT", dft, kRoundsOnce}, {"MelWeightMatrix", melWeightMatrix}, {"STFT", stft, kRoundsOnce}};
}

}  // namespace poprt::compiler::onnx
