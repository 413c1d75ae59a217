// The operators that ONNX once called experimental, and has dropped or standardised since. Old published models use
// them, at any opset, and ONNX Runtime still runs them.
#include "poprt/compiler/onnx/operators/activations.hpp"
#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

Value floatOperand(const OnnxNode& node) {
  node.refuseInputsBut({0});
  if (!isFloat(node.inputType().element)) fail("it takes floating-point numbers, not {}", toString(node.inputType()));
  return node.input();
}

Lowering asActivation(const char* name) {
  return [=](OnnxNode& node) {
    const auto parameter = [&](std::size_t which, float fallback) {
      return node.number(which == 0 ? "alpha" : "beta", fallback);
    };
    return activationNamed(node.graph, name, parameter)(floatOperand(node));
  };
}

Results scaleTensor(OnnxNode& node) {
  return node.graph.apply(Opcode::kMultiply, floatOperand(node), node.number("scale", 1));
}

Results scaleImage(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const Value scaled = scaleTensor(node).values.front();
  const auto bias = node.attribute<std::vector<float>>("bias");
  if (!bias) return scaled;
  if (type.rank() != 4 || type.dim(1) != std::ssize(*bias))
    fail("{} is not an image with {} channels", toString(type), bias->size());
  return graph.apply(
      Opcode::kAdd,
      {scaled, alongChannels(graph, graph.constant(Constant::of({type.element, {type.dim(1)}}, *bias)), 4)});
}

/// The border is left, top, right and bottom. A scale is the height and width to keep, in place of the last two.
Results cropImage(OnnxNode& node) {
  node.refuseInputsBut({0});
  const TensorType& type = node.inputType();
  const auto border = node.required<Shape>("border");
  if (type.rank() != 4 || border.size() != 4) fail("it takes an image and four borders");
  checkShape(border);
  const Shape size = node.attribute<Shape>("scale").value_or(
      Shape{type.dim(2) - border[1] - border[3], type.dim(3) - border[0] - border[2]});
  checkShape(size);
  if (size.size() != 2 || border[1] + size[0] > type.dim(2) || border[0] + size[1] > type.dim(3))
    fail("a crop of {} does not lie in {}", toString(size), toString(type));
  return node.graph.slice(node.graph.slice(node.input(), 2, border[1], size[0]), 3, border[0], size[1]);
}

/// Before opset 9, it has flags in place of axes.
Results normalizeMeanAndVariance(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value x = floatOperand(node);
  graph.setKeepsFloat32(true);
  const bool isOld = node.opset < 9;
  const Shape given = isOld ? (node.flag("across_channels") ? Shape{0, 1, 2, 3} : Shape{0, 2, 3})
                            : node.attribute<Shape>("axes").value_or(Shape{0, 2, 3});
  const Shape axes = normalizeAxes(given, node.inputType().rank());
  const Value centred = graph.apply(Opcode::kSubtract, {x, graph.reduce(x, Reduction::kMean, axes)});
  if (isOld && !node.flag("normalize_variance", true)) return centred;
  const Value variance = graph.reduce(graph.apply(Opcode::kMultiply, {centred, centred}), Reduction::kMean, axes);
  return graph.apply(Opcode::kDivide,
                     {centred, graph.apply(Opcode::kAdd, graph.apply(Opcode::kSqrt, {variance}), 1e-9)});
}

/// What became Slice in opset 10.
Results dynamicSlice(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2, 3});
  OnnxNode slice(node.graph, node.provenance, 10, {node.input(0), node.input(1), node.input(2), node.optionalInput(3)},
                 1, {});
  return findLowering("Slice")(slice);
}

}  // namespace

LoweringTable experimentalOperators() {
  constexpr OperatorTraits kTraits{.widensFloat16 = true, .mayLackSchema = true};
  return {
      {"Affine", asActivation("Affine"), kTraits},
      {"Crop", cropImage, kTraits},
      {"DynamicSlice", dynamicSlice, kTraits},
      {"ImageScaler", scaleImage, kTraits},
      {"MeanVarianceNormalization", normalizeMeanAndVariance, kTraits},
      {"ParametricSoftplus", asActivation("ParametricSoftplus"), kTraits},
      {"Scale", scaleTensor, kTraits},
      {"ScaledTanh", asActivation("ScaledTanh"), kTraits},
      {"ThresholdedRelu", asActivation("ThresholdedRelu"), kTraits},
  };
}

}  // namespace poprt::compiler::onnx
