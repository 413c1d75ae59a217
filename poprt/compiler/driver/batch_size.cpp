#include "poprt/compiler/driver/batch_size.hpp"

#include <set>

#include "poprt/compiler/onnx/importer.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::driver {
namespace {

/// The inputs whose first axis is open. One of open rank counts as having one unnamed axis.
std::vector<onnx::DeclaredInput> inputsWithOpenBatch(const Job& job) {
  std::vector<onnx::DeclaredInput> inputs;
  for (const Source& source : job.sources) {
    for (onnx::DeclaredInput& input : onnx::declaredInputsOf(source.model)) {
      if (!input.shape) input.shape.emplace(1);
      if (!input.shape->empty() && !input.shape->front().size) inputs.push_back(std::move(input));
    }
  }
  return inputs;
}

}  // namespace

int64_t chosenBatchOf(const Job& job) {
  const CompilerOptions& options = job.options;
  if (options.batchSize > 0 || (options.inputShapes.empty() && options.dimensions.empty())) return options.batchSize;
  for (const onnx::DeclaredInput& input : inputsWithOpenBatch(job)) {
    const auto shape = options.inputShapes.find(input.name);
    if (shape != options.inputShapes.end() && !shape->second.empty() && shape->second.front() > 0)
      return shape->second.front();
    const auto axis = options.dimensions.find(input.shape->front().name);
    if (axis != options.dimensions.end()) return axis->second;
  }
  return 0;
}

ChangedOptions withBatch(const Job& job, int64_t before, int64_t after) {
  CompilerOptions options = job.options;
  std::set<std::string> flags;
  if (options.batchSize == before) flags.insert(formatted("--batch_size {}", options.batchSize = after));
  for (const onnx::DeclaredInput& input : inputsWithOpenBatch(job)) {
    const auto shape = options.inputShapes.find(input.name);
    if (shape != options.inputShapes.end() && !shape->second.empty() && shape->second.front() == before) {
      shape->second.front() = after;
      const std::string sizes = join(shape->second, ",", [](int64_t size) { return std::to_string(size); });
      flags.insert("--input_shape " + asShellWord(formatted("{}={}", input.name, sizes)));
    }
    const auto axis = options.dimensions.find(input.shape->front().name);
    if (axis != options.dimensions.end() && axis->second == before)
      flags.insert("--dim " + asShellWord(formatted("{}={}", axis->first, axis->second = after)));
  }
  return {options, join(flags, " ")};
}

}  // namespace poprt::compiler::driver
