#include "poprt/compiler/driver/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "poprt/compiler/driver/pipeline.hpp"
#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/compiler/onnx/rewrite_registry.hpp"
#include "poprt/compiler/options/check_options.hpp"

namespace poprt::compiler::driver {
namespace {

std::vector<double> numbersOf(const Constant& constant) {
  const DataType element = constant.type().element;
  if (!isNarrow(element)) return constant.values<double>();
  return Constant::fold("", Elementwise{{{Opcode::kCast, {0}, wideTypeOf(element)}}}, {constant}).values<double>();
}

Difference differenceOf(const std::string& tensor, const Node& node, const Constant& actual,
                        const Constant& reference) {
  const std::vector<double> ours = numbersOf(actual);
  double largest = 0;
  double worst = 0;
  std::array<double, 3> products{};
  for (std::size_t index = 0; const double b : numbersOf(reference)) {
    const double a = ours[index++];
    if (!std::isfinite(a) || !std::isfinite(b)) {
      if (a != b && !(std::isnan(a) && std::isnan(b))) worst = INFINITY;
      continue;
    }

    // A mask's huge value is clamped to float16's range on purpose.
    const bool clamped = std::abs(a) == kLargestHalf && a * b > 1e30;
    if (clamped || (a == b && std::abs(b) > 1e30)) continue;
    largest = std::max(largest, std::abs(b));
    worst = std::max(worst, std::abs(a - b));
    products = {products[0] + a * b, products[1] + a * a, products[2] + b * b};
  }
  const double norms = std::sqrt(products[1]) * std::sqrt(products[2]);
  return {tensor, node.name, worst == 0 ? 0 : worst / largest, worst == 0 ? 1 : (norms == 0 ? 0 : products[0] / norms)};
}

CompilerOptions atPrecision(CompilerOptions options, const std::string& precision) {
  options.precision = precision;
  if (precision == "fp32") options.fp16SkipOpTypes.clear();
  if (!precision.starts_with("fp8")) options.fp8SkipOpNames.clear();
  if (precision != "fp8") options.calibrationInputs.clear();
  checkPrecision(options);
  return options;
}

}  // namespace

Comparison comparePrecisions(const ComparisonRequest& request, const CompilerOptions& options) {
  checkOptions(options);
  onnx::checkRewriteNames(options);
  if (std::isnan(request.tolerance)) fail("the tolerance is not a number");
  if (options.pack) fail("precisions are compared without pack");
  const StageProgress unseen = [](double) {};
  CompilerOptions onCpu = options;  // Which takes a model whose nodes are marked for IPUs.
  onCpu.ipuVersion = "cpu";
  const Graph shared = findPatterns(onnx::importModel(request.model, request.outputs, onCpu).graph, options, unseen);
  const InputValues inputs = onnx::valuesOfInputs(shared, request.inputs);
  const Graph reference = finishGraph(shared, atPrecision(options, request.referencePrecision), unseen);
  const Graph graph = finishGraph(shared, options, unseen);

  std::map<std::string, Constant> expected;
  const std::vector<Constant> expectedOutputs = interpret(reference, inputs, [&](Value value, const Constant& result) {
    if (!reference[value].tensor.empty()) expected.emplace(reference[value].tensor, result);
  });

  Comparison comparison;
  std::vector<bool> parted(graph.nodes.size());  // Whether it, or anything that it follows from, is past the tolerance.
  std::set<std::string> compared;
  const auto note = [&](Value value, const Difference& difference) {
    if (!compared.insert(difference.tensor).second) return;
    ++comparison.tensors;
    if (difference.error <= request.tolerance) return;
    ++comparison.tensorsPastTolerance;
    if (!parted[indexOf(value)]) comparison.first.push_back(difference);
    parted[indexOf(value)] = true;
  };
  const std::vector<Constant> outputs = interpret(graph, inputs, [&](Value value, const Constant& result) {
    const Node& node = graph[value];
    parted[indexOf(value)] =
        std::ranges::any_of(node.operands, [&](Value operand) -> bool { return parted[indexOf(operand)]; });
    const auto twin = expected.extract(node.tensor);
    if (twin && twin.mapped().type().shape == node.type.shape)
      note(value, differenceOf(node.tensor, node, result, twin.mapped()));
  });
  for (std::size_t index = 0; const auto& [name, value] : graph.outputs) {
    comparison.outputs.push_back(differenceOf(name, graph[value], outputs[index], expectedOutputs[index]));
    note(value, comparison.outputs.back());
    ++index;
  }
  return comparison;
}

}  // namespace poprt::compiler::driver
