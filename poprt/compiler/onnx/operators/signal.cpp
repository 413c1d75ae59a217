// Fourier transforms, as products with a matrix of sines and cosines. The last axis is real, or real and imaginary.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

constexpr int64_t kMaxLength = 4096;

struct Transform {
  int64_t length;
  bool inverse;
  bool oneSided;
};

/// [..., samples, 1 or 2] -> [..., bins, 2], or [..., length, 1] if it is inverse and one-sided.
Value transform(Builder& graph, Value x, const Transform& how) {
  const TensorType& type = graph.typeOf(x);
  const auto [length, inverse, oneSided] = how;
  if (length < 1 || length > kMaxLength) fail("a transform has 1 to {} points, not {}", kMaxLength, length);
  const int64_t parts = type.dim(-1);
  if (parts != 1 && parts != 2) fail("the last axis of {} must be 1 or 2", toString(type));
  const bool toReal = inverse && oneSided;
  const int64_t samples = std::min(type.dim(-2), toReal ? length / 2 + 1 : length);
  const int64_t bins = oneSided && !inverse ? length / 2 + 1 : length;
  const int64_t resultParts = toReal ? 1 : 2;

  std::vector<double> matrix;
  for (int64_t row = 0; row < samples * parts; ++row) {
    const int64_t sample = row / parts;
    // One side of a spectrum stands for its mirror image too.
    const double weight = (toReal && sample > 0 && 2 * sample < length ? 2.0 : 1.0) / (inverse ? length : 1);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double turns = (inverse ? 1.0 : -1.0) * (sample * bin % length) / length + (row % parts == 1 ? 0.25 : 0);
      matrix.push_back(weight * std::cos(2 * std::numbers::pi * turns));
      if (!toReal) matrix.push_back(weight * std::sin(2 * std::numbers::pi * turns));
    }
  }
  graph.setKeepsFloat32(true);
  const Value rows = graph.reshape(graph.slice(graph.widened(x), type.rank() - 2, 0, samples),
                                   {type.countBefore(type.rank() - 2), samples * parts});
  const Value basis =
      graph.constant(Constant::of({graph.typeOf(rows).element, {samples * parts, bins * resultParts}}, matrix));
  Shape shape(type.shape.begin(), type.shape.end() - 2);
  shape.insert(shape.end(), {bins, resultParts});
  return graph.cast(graph.reshape(graph.emit(MatMul(), {rows, basis}), shape), type.element);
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
  const int64_t parts = type.countFrom(2);
  const int64_t step = scalarInput(node, 1, 0);
  const int64_t length = scalarInput(node, 3, node.optionalInput(2) ? node.inputType(2).count() : type.dim(1));
  if (step < 1 || step > kMaxElements || length < 1 || length > type.dim(1))
    fail("frames of {} in steps of {} do not suit the signal", length, step);
  Value frames = graph.view(node.input(), {{type.dim(0), (type.dim(1) - length) / step + 1, length, parts},
                                           {type.countFrom(1), std::min(step, type.dim(1)) * parts, parts, 1}});
  if (const auto window = node.optionalInput(2))
    frames = graph.apply(kMultiply, {frames, graph.reshape(*window, {length, 1})});
  return transform(graph, frames, {length, false, node.flag("onesided", true)});
}

}  // namespace

LoweringTable signalOperators() { return {{"DFT", dft}, {"STFT", stft}}; }

}  // namespace poprt::compiler::onnx
