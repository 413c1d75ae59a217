#include "poprt/compiler/driver/batch_size.hpp"

#include <algorithm>
#include <set>

#include "poprt/compiler/onnx/importer.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::driver {
namespace {

/// An input's first open axis. That is its batch, if it has one; a recurrent state has it after its layers.
struct OpenAxis {
  std::string input;
  std::size_t position;
  std::string name;
};

std::vector<OpenAxis> firstOpenAxesOf(const Job& job) {
  std::vector<OpenAxis> axes;
  for (const Source& source : job.sources) {
    for (const auto& [input, declared] : onnx::declaredInputsOf(source.model)) {
      const auto shape = declared.value_or(std::vector<onnx::DeclaredDimension>(1));
      const auto open = std::ranges::find_if(shape, [](const auto& dimension) { return !dimension.size; });
      if (open != shape.end()) axes.emplace_back(input, open - shape.begin(), open->name);
    }
  }
  return axes;
}

}  // namespace

int64_t chosenBatchOf(const Job& job) {
  const CompilerOptions& options = job.options;
  if (options.batchSize > 0 || (options.inputShapes.empty() && options.dimensions.empty())) return options.batchSize;
  for (const auto& [input, position, name] : firstOpenAxesOf(job)) {
    if (position > 0) continue;
    const auto shape = options.inputShapes.find(input);
    if (shape != options.inputShapes.end() && !shape->second.empty() && shape->second.front() > 0)
      return shape->second.front();
    if (const auto size = options.dimensions.find(name); size != options.dimensions.end()) return size->second;
  }
  return 0;
}

ChangedOptions withBatch(const Job& job, int64_t before, int64_t after) {
  CompilerOptions options = job.options;
  std::set<std::string> flags;
  if (options.batchSize == before) flags.insert(formatted("--batch_size {}", options.batchSize = after));
  for (const auto& [input, position, name] : firstOpenAxesOf(job)) {
    const auto shape = options.inputShapes.find(input);
    if (shape != options.inputShapes.end() && position < shape->second.size() && shape->second[position] == before) {
      shape->second[position] = after;
      const std::string sizes = join(shape->second, ",", [](int64_t size) { return std::to_string(size); });
      flags.insert("--input_shape " + asShellWord(formatted("{}={}", input, sizes)));
    }
    if (const auto size = options.dimensions.find(name); size != options.dimensions.end() && size->second == before)
      flags.insert("--dim " + asShellWord(formatted("{}={}", name, size->second = after)));
  }
  return {options, join(flags, " ")};
}

}  // namespace poprt::compiler::driver
