// Resize and Upsample: the size that each axis gets, and the order in which they are resized.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "poprt/compiler/onnx/operators/axis_resizer.hpp"
#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// A cubic filter overshoots the range of its inputs.
Value saturated(Builder& graph, Value x, DataType element) {
  return withElementType(element, [&]<typename T>() {
    return graph.clamp(x, static_cast<double>(std::numeric_limits<T>::lowest()),
                       static_cast<double>(std::numeric_limits<T>::max()));
  });
}

Value resizeAxes(OnnxNode& node, const ResizeMode& how, std::vector<ResizedAxis> axes) {
  Builder& graph = node.graph;
  const DataType element = node.inputType().element;
  Value x = node.input();
  if (how.mode != "nearest") x = graph.cast(x, element == DataType::F64 ? element : DataType::F32);
  // With antialiasing, integers are rounded after each axis, the last first, as Pillow and ONNX Runtime do.
  const bool roundsEachAxis = how.antialiases && how.mode != "nearest" && isInteger(element);
  if (roundsEachAxis) std::ranges::sort(axes, std::greater(), &ResizedAxis::index);
  for (const ResizedAxis& axis : axes) {
    AxisResizer resizer(node, how, axis);
    if (resizer.changesNothing()) continue;
    x = resizer.resize(x);
    if (roundsEachAxis) x = saturated(graph, graph.apply(kFloor, {graph.apply(kAdd, x, 0.5)}), element);
  }
  if (how.mode == "cubic" && isInteger(element)) x = saturated(graph, x, element);
  for (const ResizedAxis& axis : axes) x = how.crops() ? AxisResizer(node, how, axis).fillOutside(x) : x;
  return graph.cast(x, element);
}

/// float32 scalars. An input that is absent or empty gives none.
std::vector<Value> numbersOf(const OnnxNode& node, std::size_t index) {
  if (!node.optionalInput(index)) return {};
  if (!node.isLeftToRunTime(node.input(index))) node.constantInput(index);
  if (node.inputType(index).count() > 2 * kMaxRank) fail("input {} has more numbers than the axes need", index);
  std::vector<Value> numbers;
  while (std::ssize(numbers) < node.inputType(index).count())
    numbers.push_back(node.graph.cast(node.graph.element(node.input(index), std::ssize(numbers)), DataType::F32));
  return numbers;
}

Size scaledSize(OnnxNode& node, const Size& size, Value scale) {
  Builder& graph = node.graph;
  if (const std::optional<double> known = graph.scalarOf(scale)) {
    if (std::isnan(*known) || *known <= 0 || *known > 0x1p26) fail("a scale cannot be {}", static_cast<float>(*known));
    // float32 computes this exactly, so an open size needs no reading.
    constexpr int64_t kDenominator = 64;
    if (const double numerator = *known * kDenominator; !size.isFixed() && numerator == std::floor(numerator)) {
      const int64_t common = std::gcd(static_cast<int64_t>(numerator), kDenominator);
      return floorDivide(size * (static_cast<int64_t>(numerator) / common), kDenominator / common);
    }
  }
  const Value scaled = graph.cast(graph.apply(kMultiply, {scale, graph.sizeLike(scale, size)}), DataType::S64);
  const Value isValid = graph.apply(kLess, {graph.scalarLike(scale, 0), scale});
  return node.sizesIn(graph.apply(kSelect, {isValid, scaled, graph.size(-1)}), "a scale").at(0);
}

std::vector<ResizedAxis> byScales(OnnxNode& node, const Shape& indices, const std::vector<Value>& scales) {
  if (scales.size() != indices.size()) fail("it needs a scale or a size for each of {} axes", indices.size());
  std::vector<ResizedAxis> axes;
  for (const int64_t index : indices) {
    const Size from = node.inputType().size(index);
    const Value scale = scales[axes.size()];
    axes.push_back({index, from, scaledSize(node, from, scale), scale});
  }
  return axes;
}

std::vector<ResizedAxis> bySizes(OnnxNode& node, const Shape& indices, const Sizes& sizes, const std::string& policy) {
  Builder& graph = node.graph;
  if (sizes.size() != indices.size()) fail("it needs a size for each of {} axes", indices.size());
  const auto number = [&](const Size& size) { return graph.cast(graph.size(size), DataType::F32); };
  std::vector<ResizedAxis> axes;
  for (const int64_t index : indices) {
    const Size from = node.inputType().size(index);
    const Size to = sizes.at(std::ssize(axes));
    const Value ratio =
        isProvenEqual(from, to) ? number(1) : graph.apply(kDivide, {number(to), graph.apply(kMax, number(from), 1)});
    axes.push_back({index, from, to, ratio, policy == "stretch"});
  }
  if (policy == "stretch" || axes.empty()) return axes;
  if (policy != "not_larger" && policy != "not_smaller") fail("unknown keep_aspect_ratio_policy '{}'", policy);
  Value scale = axes.front().scale;
  for (const ResizedAxis& axis : axes) scale = graph.apply(policy == "not_larger" ? kMin : kMax, {scale, axis.scale});
  for (ResizedAxis& axis : axes) {
    const Value length = graph.cast(graph.apply(kMultiply, {scale, number(axis.from)}), DataType::F64);
    axis.scale = scale;
    axis.to = node.sizesIn(graph.cast(graph.apply(kAdd, length, 0.5), DataType::S64), "a size").at(0);
  }
  return axes;
}

Results upsample(OnnxNode& node) {
  const ResizeMode how(node, true);
  std::vector<Value> scales = numbersOf(node, 1);
  for (const float scale : node.attribute<std::vector<float>>("scales").value_or(std::vector<float>()))
    scales.push_back(node.graph.filled({DataType::F32}, scale));
  return resizeAxes(node, how, byScales(node, identityPermutation(node.inputType().rank()), scales));
}

Results resize(OnnxNode& node) {
  if (node.opset < 11) return upsample(node);
  const ResizeMode how(node, false);
  const int64_t rank = node.inputType().rank();
  const Shape indices = normalizeAxes(node.attribute<Shape>("axes").value_or(identityPermutation(rank)), rank);
  const std::string policy = node.text("keep_aspect_ratio_policy", "stretch");
  const std::vector<Value> scales = numbersOf(node, 2);
  const Sizes sizes = node.optionalInput(3) ? shapeFromInput(node, 3) : Sizes();
  if (!scales.empty() && !sizes.empty()) fail("it takes scales or sizes, not both");
  std::vector<ResizedAxis> axes =
      sizes.empty() ? byScales(node, indices, scales) : bySizes(node, indices, sizes, policy);
  if (how.crops()) {
    const std::vector<Value> region = numbersOf(node, 1);
    if (region.size() != 2 * axes.size()) fail("roi needs a start and an end for each of {} axes", axes.size());
    for (std::size_t index = 0; index < axes.size(); ++index) {
      axes[index].start = region[index];
      axes[index].end = region[index + axes.size()];
    }
  }
  return resizeAxes(node, how, std::move(axes));
}

}  // namespace

LoweringTable resizeOperators() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace poprt::compiler::onnx
