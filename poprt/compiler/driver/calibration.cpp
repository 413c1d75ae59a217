#include "poprt/compiler/driver/calibration.hpp"

#include <algorithm>

#include "poprt/compiler/driver/data_set.hpp"
#include "poprt/compiler/onnx/importer.hpp"

namespace poprt::compiler::driver {
namespace {

passes::InputRanges measureRanges(const Graph& graph, const Tensors& samples) {
  const DataSet data(graph, samples);
  const std::vector<int> uses = countUses(graph);
  for (std::size_t index = 0; const Node& node : graph.nodes) {
    if (uses[index++] > 0 && node.isInput() && !samples.contains(node.name))
      fail("give samples of input '{}' too", node.name);
  }
  passes::InputRanges ranges;
  for (int64_t batch = 0; batch < data.batchCount(); ++batch) {
    const Tensors inputs = data.inputsOf(batch);
    passes::measureInputRanges(graph, onnx::valuesOfInputs(graph, inputs), ranges);
  }
  return ranges;
}

}  // namespace

passes::InputRanges calibrate(const Graph& graph, const CompilerOptions& options) {
  passes::InputRanges ranges = options.fp8InputRanges;
  for (const auto& [name, range] : ranges) {
    if (name != passes::kOtherProducts && std::ranges::count(graph.nodes, name, &Node::name) == 0)
      fail("--fp8_input_range (fp8InputRanges) names '{}', which is not a matmul or a convolution of the model", name);
  }
  if (options.calibrationInputs.empty()) return ranges;
  ranges.merge(withContext([] { return "--calibrate (calibrationInputs)"; },
                           [&] { return measureRanges(graph, options.calibrationInputs); }));
  return ranges;
}

}  // namespace poprt::compiler::driver
