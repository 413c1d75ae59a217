// Fourier transforms. The last axis of a signal is real, or real and imaginary.
#include <algorithm>

#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

struct Transform {
  int64_t length;
  bool inverse;
  bool oneSided;
};

/// Cuts the signals to this many samples or pads them with zeros, and gives a real one its imaginary parts.
Value asComplex(Builder& graph, Value x, int64_t samples) {
  const TensorType& type = graph.typeOf(x);
  const int64_t axis = type.rank() - 2;
  const Size kept = minOf(type.size(axis), samples);
  Sizes after(type.rank(), 0);
  after.set(axis, samples - kept);
  after.set(axis + 1, 2 - type.dim(-1));
  return graph.pad(graph.slice(x, axis, 0, kept), Shape(type.rank()), after, graph.scalarLike(x, 0));
}

/// The whole spectrum of a real signal, from its first half. The second is the first's conjugate, in reverse.
Value mirrored(Builder& graph, Value half, int64_t length) {
  const int64_t axis = graph.typeOf(half).rank() - 2;
  const int64_t missing = length - graph.typeOf(half).dim(axis);
  if (missing == 0) return half;
  const Value signs = graph.constant(Constant::of({graph.typeOf(half).element, {2}}, {1, -1}));
  return graph.concat({half, graph.apply(kMultiply, {graph.slice(half, axis, missing, missing, -1), signs})}, axis);
}

/// [..., samples, 1 or 2] -> [..., bins, 2], or [..., length, 1] if it is inverse and one-sided.
Value transform(Builder& graph, Value x, const Transform& how) {
  const TensorType& type = graph.typeOf(x);
  const auto [length, inverse, oneSided] = how;
  if (length < 1 || length > Fourier::kMaxLength)
    fail("a transform has 1 to {} points, not {}", Fourier::kMaxLength, length);
  if (type.dim(-1) != 1 && type.dim(-1) != 2) fail("the last axis of {} must be 1 or 2", toString(type));
  graph.setKeepsFloat32(true);
  const int64_t half = length / 2 + 1;
  const Value signals =
      inverse && oneSided ? mirrored(graph, asComplex(graph, x, half), length) : asComplex(graph, x, length);
  Value result = graph.emit(Fourier{inverse}, {signals});
  if (oneSided)
    result = inverse ? graph.slice(result, type.rank() - 1, 0, 1) : graph.slice(result, type.rank() - 2, 0, half);
  return inverse ? graph.apply(kDivide, result, length) : result;
}

int64_t scalarInput(const OnnxNode& node, std::size_t index, int64_t fallback) {
  const Shape values = node.optionalIntegers(index).value_or(Shape{fallback});
  if (values.size() != 1) fail("input {} must be one number", index);
  return values[0];
}

Results dft(OnnxNode& node) {
  const int64_t rank = node.inputType().rank();
  const int64_t axis = normalizeAxis(node.opset < 20 ? node.integer("axis", 1) : scalarInput(node, 2, -2), rank);
  if (axis == rank - 1) fail("the last axis holds the real and imaginary parts");
  Transform how{node.inputType().dim(axis), node.flag("inverse"), node.flag("onesided")};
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
  const int64_t step = scalarInput(node, 1, 0);
  const int64_t length = node.optionalInput(3)   ? scalarInput(node, 3, 0)
                         : node.optionalInput(2) ? node.inputType(2).count()
                                                 : samples.number();
  if (step < 1 || step > kMaxElements || length < 1 || isProvenLess(samples, length))
    fail("frames of {} in steps of {} do not suit the signal", length, step);
  graph.requireAtMost(length, samples, "needs a signal of at least one frame");
  Value frames = graph.view(node.input(), {{type.size(0), floorDivide(samples - length, step) + 1, length, parts},
                                           {samples * parts, minOf(step, samples) * parts, parts, 1}});
  if (const auto window = node.optionalInput(2))
    frames = graph.apply(kMultiply, {frames, graph.reshape(*window, {length, 1})});
  return transform(graph, frames, {length, false, node.flag("onesided", true)});
}

}  // namespace

LoweringTable signalOperators() { return {{"DFT", dft, kRoundsOnce}, {"STFT", stft, kRoundsOnce}}; }

}  // namespace poprt::compiler::onnx
