#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/compiler/compiler.hpp"
#include "runtime/base/formatted.hpp"

namespace poprt::cli {

namespace {

std::vector<compiler::ModelToFuse> modelsToFuse(const std::vector<std::string>& paths,
                                                const std::vector<std::string>& outputs) {
  std::vector<compiler::ModelToFuse> models;
  std::size_t claimed = 0;
  for (const std::string& path : paths) {
    const std::string prefix = formatted("graph{}/", models.size());
    compiler::ModelToFuse& model = models.emplace_back(path);
    for (const std::string& output : outputs) {
      if (output.starts_with(prefix)) model.outputs.push_back(output.substr(prefix.size()));
    }
    claimed += model.outputs.size();
  }
  if (claimed < outputs.size()) throw UsageError("--outputs: with several models, start each name with graph<i>/");
  return models;
}

}  // namespace

compiler::CompilerOptions ModelFlags::options() const {
  compiler::CompilerOptions options;
  for (const auto& [key, value] : parseAssignments(compilerOptions, "--compiler_options"))
    setOption(options, key, value);
  for (const auto& [name, sizes] : parseAssignments(inputShapes, "--input_shape")) {
    options.inputShapes[name] = parseSizes(sizes, "--input_shape " + name);
  }
  for (const auto& [name, size] : parseAssignments(dimensions, "--dim")) {
    const std::vector<int64_t> sizes = parseSizes(size, "--dim " + name);
    if (sizes.size() != 1) throw UsageError(formatted("--dim {}: give one size, not '{}'", name, size));
    options.dimensions[name] = sizes[0];
  }
  options.boundInputs = readTensors(bindings, "--bind");
  options.calibrationInputs = readTensors(calibration, "--calibrate");
  options.batchSize = batchSize;
  options.precision = precision.value_or(options.precision);
  options.fp16SkipOpTypes.insert(options.fp16SkipOpTypes.end(), fp16SkipOpTypes.begin(), fp16SkipOpTypes.end());
  options.fp8SkipOpNames.insert(options.fp8SkipOpNames.end(), fp8SkipOpNames.begin(), fp8SkipOpNames.end());
  return options;
}

void CompileCommand::run(std::ostream& /*out*/) const {
  compiler::CompilerOptions options = flags.options();
  options.ipuVersion = ipuVersion.value_or(options.ipuVersion);
  options.pack = options.pack || pack;
  if (models.size() == 1) {
    compiler::Compiler::compileAndExport(models.front(), flags.outputs, archive, options);
  } else {
    compiler::Compiler::compileAndExportFused(modelsToFuse(models, flags.outputs), archive, options);
  }
}

}  // namespace poprt::cli
