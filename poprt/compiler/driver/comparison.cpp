#include "poprt/compiler/driver/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "poprt/compiler/driver/calibration.hpp"
#include "poprt/compiler/driver/data_set.hpp"
#include "poprt/compiler/driver/pipeline.hpp"
#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/compiler/onnx/rewrite_registry.hpp"
#include "poprt/compiler/options/check_options.hpp"
#include "runtime/base/host_state.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::driver {
namespace {

std::vector<double> numbersOf(const Constant& constant) {
  const DataType element = constant.type().element;
  if (!isNarrow(element)) return constant.values<double>();
  return Constant::fold("", Elementwise{{{Opcode::kCast, {0}, wideTypeOf(element)}}}, {constant}).values<double>();
}

/// How far a tensor is from its reference, over all batches.
class Deviation {
 public:
  void add(const Constant& actual, const Constant& reference) {
    const std::vector<double> ours = numbersOf(actual);
    for (std::size_t index = 0; const double b : numbersOf(reference)) {
      const double a = ours[index++];
      if (!std::isfinite(a) || !std::isfinite(b)) {
        if (a != b && !(std::isnan(a) && std::isnan(b))) worst_ = INFINITY;
        continue;
      }
      if (a == b && std::abs(b) > 1e30) continue;  // A mask's huge value would hide all other differences.
      largest_ = std::max(largest_, std::abs(b));
      worst_ = std::max(worst_, std::abs(a - b));
      product_ += a * b;
      actualSquares_ += a * a;
      referenceSquares_ += b * b;
    }
  }

  Difference summary(const std::string& tensor, const Node& node) const {
    if (worst_ == 0) return {tensor, node.name, 0, 1};
    const double norms = std::sqrt(actualSquares_) * std::sqrt(referenceSquares_);
    return {tensor, node.name, worst_ / largest_, norms == 0 ? 0 : product_ / norms};
  }

 private:
  double largest_ = 0;
  double worst_ = 0;
  double product_ = 0;
  double actualSquares_ = 0;
  double referenceSquares_ = 0;
};

struct Deviations {
  std::map<Value, Deviation> tensors;
  std::map<std::string, Deviation> outputs;
  std::map<std::string, Deviation> fromSaved;
};

void compareBatch(const Graph& graph, const Graph& reference, const InputValues& inputs, const Tensors& saved,
                  Deviations& deviations) {
  std::map<std::string, Constant> expected;
  const std::vector<Constant> expectedOutputs = interpret(reference, inputs, [&](Value value, const Constant& result) {
    if (!reference[value].tensor.empty()) expected.emplace(reference[value].tensor, result);
  });
  const std::vector<Constant> outputs = interpret(graph, inputs, [&](Value value, const Constant& result) {
    const auto twin = expected.extract(graph[value].tensor);
    if (twin && twin.mapped().type().shape == result.type().shape) deviations.tensors[value].add(result, twin.mapped());
  });
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const std::string& name = graph.outputs[index].name;
    deviations.outputs[name].add(outputs[index], expectedOutputs[index]);
    if (!saved.contains(name)) continue;
    withContext([&] { return "output " + inQuotes(name); },
                [&] {
                  deviations.fromSaved[name].add(outputs[index],
                                                 onnx::constantOf(outputs[index].type(), saved.at(name)));
                });
  }
}

Comparison summarize(const Graph& graph, const Deviations& deviations, double tolerance) {
  Comparison comparison;
  std::vector<bool> parted(graph.nodes.size());  // Whether it, or anything that it follows from, is past the tolerance.
  std::set<std::string> compared;
  const auto note = [&](Value value, const Difference& difference) {
    if (!compared.insert(difference.tensor).second) return;
    ++comparison.tensors;
    if (difference.error <= tolerance) return;
    ++comparison.tensorsPastTolerance;
    if (!parted[indexOf(value)]) comparison.first.push_back(difference);
    parted[indexOf(value)] = true;
  };
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    parted[index] = std::ranges::any_of(node.operands, [&](Value operand) -> bool { return parted[indexOf(operand)]; });
    if (const auto found = deviations.tensors.find(static_cast<Value>(index)); found != deviations.tensors.end())
      note(found->first, found->second.summary(node.tensor, node));
  }
  for (const auto& [name, value] : graph.outputs) {
    note(value, comparison.outputs.emplace_back(deviations.outputs.at(name).summary(name, graph[value])));
    if (deviations.fromSaved.contains(name))
      comparison.expected.push_back(deviations.fromSaved.at(name).summary(name, graph[value]));
  }
  return comparison;
}

/// The inputs' shapes settle each size that the model and the options leave open.
CompilerOptions withShapesOf(const Tensors& inputs, const std::string& model, CompilerOptions options) {
  for (const onnx::DeclaredInput& input : onnx::declaredInputsOf(model)) {
    if (!inputs.contains(input.name)) continue;
    const popef::TensorInfo& info = inputs.at(input.name).info;
    Shape shape = info.shape();
    if (info.dataType() == DataType::U8 && shape.size() == 1) continue;  // They may be raw bits of any shape.
    if (input.shape && shape.size() == input.shape->size() + 1) shape.erase(shape.begin());  // Whole batches.
    if (input.shape && !shape.empty() && shape.size() == input.shape->size()) {
      const onnx::DeclaredDimension& first = input.shape->front();
      if (options.batchSize != 0) shape[0] = options.batchSize;
      if (options.dimensions.contains(first.name)) shape[0] = options.dimensions.at(first.name);
      shape[0] = first.size.value_or(shape[0]);
    }
    options.inputShapes.try_emplace(input.name, shape);
  }
  return options;
}

CompilerOptions atPrecision(CompilerOptions options, const std::string& precision) {
  options.precision = precision;
  if (precision == "fp32") options.fp16SkipOpTypes.clear();
  if (!precision.starts_with("fp8")) options.fp8SkipOpNames.clear();
  if (precision != "fp8") {
    options.calibrationInputs.clear();
    options.fp8InputRanges.clear();
  }
  checkPrecision(options);
  return options;
}

}  // namespace

Comparison comparePrecisions(const ComparisonRequest& request, const CompilerOptions& options) {
  const base::StandardFloatMode floatMode;
  const base::StandardLocale locale;
  checkOptions(request.referencePrecision == "fp8" ? atPrecision(options, "fp8") : options);
  onnx::checkRewriteNames(options);
  if (std::isnan(request.tolerance)) fail("the tolerance is not a number");
  if (options.pack) fail("precisions are compared without pack");
  const StageProgress unseen = [](double) {};
  // Noise would hide just the saturation that float8 risks.
  const Tensors& inputs = request.inputs.empty() ? options.calibrationInputs : request.inputs;
  CompilerOptions onCpu = withShapesOf(inputs, request.model, options);
  onCpu.ipuVersion = "cpu";  // Which takes a model whose nodes are marked for IPUs.
  const Graph shared = findPatterns(onnx::importModel(request.model, request.outputs, onCpu).graph, options, unseen);
  for (const Node& node : shared.nodes) {
    if (node.isInput() && !inputs.contains(node.name) &&
        (!request.expected.empty() || options.precision == "fp8" || request.referencePrecision == "fp8"))
      fail("give input '{}' with --input: noise cannot check saved outputs, nor the ranges of fp8", node.name);
  }
  const DataSet data(shared, inputs, request.expected);
  const passes::InputRanges ranges = calibrate(shared, options);
  const Graph reference = finishGraph(shared, atPrecision(options, request.referencePrecision), ranges, unseen);
  const Graph graph = finishGraph(shared, atPrecision(options, options.precision), ranges, unseen);

  Deviations deviations;
  for (int64_t batch = 0; batch < data.batchCount(); ++batch) {
    const Tensors tensors = data.inputsOf(batch);
    compareBatch(graph, reference, onnx::valuesOfInputs(shared, tensors), data.outputsOf(batch), deviations);
  }
  Comparison comparison = summarize(graph, deviations, request.tolerance);
  comparison.batches = data.batchCount();
  return comparison;
}

}  // namespace poprt::compiler::driver
