#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/cli/formats/sharding_list.hpp"
#include "runtime/base/formatted.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {

void dealOutputs(const std::vector<std::string>& outputs, std::vector<compiler::ModelToFuse>& models) {
  std::size_t claimed = 0;
  for (int index = 0; compiler::ModelToFuse& model : models) {
    const std::string prefix = formatted("graph{}/", index++);
    for (const std::string& output : outputs) {
      if (output.starts_with(prefix)) model.outputs.push_back(output.substr(prefix.size()));
    }
    claimed += model.outputs.size();
  }
  if (claimed < outputs.size()) throw UsageError("--outputs: with several models, start each name with graph<i>/");
}

void ModelFlags::setFromFlag(compiler::CompilerOptions& options, const std::string& key,
                             const std::optional<std::string>& value) const {
  if (!value) return;
  if (const auto other = compilerOptions.find(key); other != compilerOptions.end() && other->second.text != *value) {
    throw UsageError(formatted("--{0} is {1}, but --compiler_options has {0}={2}", key, *value, other->second.text));
  }
  setOption(options, key, {.text = *value});
}

compiler::CompilerOptions ModelFlags::options() const {
  compiler::CompilerOptions options;
  for (const auto& [key, value] : compilerOptions) setOption(options, key, value);
  for (const auto& [name, sizes] : inputShapes) {
    options.inputShapes[name] = parseSizes(sizes, "--input_shape " + name);
  }
  for (const auto& [name, size] : dimensions) {
    const std::vector<int64_t> sizes = parseSizes(size, "--dim " + name);
    if (sizes.size() != 1) throw UsageError(formatted("--dim {}: give one size, not {}", name, sizes.size()));
    options.dimensions[name] = sizes[0];
  }
  options.boundInputs = readBindings(bindings);
  options.calibrationInputs = readTensors(calibration, "--calibrate");
  for (const auto& [node, text] : wordsOf(fp8InputRanges, "--fp8_input_range")) {
    const std::optional<double> range = parseNumber<double>(text);
    if (!range) throw UsageError(formatted("--fp8_input_range {}: '{}' is not a number", node, text));
    options.fp8InputRanges[node] = *range;
  }
  options.batchSize = batchSize;
  setFromFlag(options, "precision", precision);
  options.fp16SkipOpTypes.insert(options.fp16SkipOpTypes.end(), fp16SkipOpTypes.begin(), fp16SkipOpTypes.end());
  options.fp8SkipOpNames.insert(options.fp8SkipOpNames.end(), fp8SkipOpNames.begin(), fp8SkipOpNames.end());
  return options;
}

compiler::CompilerOptions CompileFlags::compileOptions() const {
  compiler::CompilerOptions result = options();
  setFromFlag(result, "ipu_version", ipuVersion);
  result.pack = result.pack || pack;
  if (shardingFile) {
    result.shardingCuts = formats::readShardingCuts(*shardingFile);
    if (!compilerOptions.contains("virtual_graph_mode")) result.virtualGraphMode = "manual";
  }
  return result;
}

void CompileCommand::run(std::ostream& /*out*/) const {
  if (models.size() == 1)
    return compiler::Compiler::compileAndExport(models.front(), flags.outputs, archive, flags.compileOptions());
  std::vector<compiler::ModelToFuse> fused;
  fused.reserve(models.size());
  for (const std::string& model : models) fused.push_back({model});
  dealOutputs(flags.outputs, fused);
  compiler::Compiler::compileAndExportFused(fused, archive, flags.compileOptions());
}

}  // namespace poprt::cli
