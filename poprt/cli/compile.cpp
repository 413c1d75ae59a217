#include <format>

#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/cli/npy.hpp"
#include "poprt/compiler/compiler.hpp"

namespace poprt::cli {

void CompileCommand::run(std::ostream& /*out*/) const {
  compiler::CompilerOptions options;
  for (const auto& [key, value] : parseAssignments(compilerOptions, "--compiler_options"))
    setOption(options, key, value);
  for (const auto& [name, sizes] : parseAssignments(inputShapes, "--input_shape")) {
    options.inputShapes[name] = parseSizes(sizes, "--input_shape " + name);
  }
  for (const auto& [name, size] : parseAssignments(dimensions, "--dim")) {
    const std::vector<int64_t> sizes = parseSizes(size, "--dim " + name);
    if (sizes.size() != 1) throw UsageError(std::format("--dim {}: give one size, not '{}'", name, size));
    options.dimensions[name] = sizes[0];
  }
  for (const auto& [name, path] : parseAssignments(bindings, "--bind")) {
    const Array array = readNpy(path);
    options.boundInputs[name] = {array.info, std::string(array.data.text())};
  }
  options.batchSize = batchSize;
  options.precision = precision.value_or(options.precision);
  options.ipuVersion = ipuVersion.value_or(options.ipuVersion);
  options.fp16SkipOpTypes.insert(options.fp16SkipOpTypes.end(), fp16SkipOpTypes.begin(), fp16SkipOpTypes.end());
  options.pack = options.pack || pack;
  compiler::Compiler::compileAndExport(model, outputs, archive, options);
}

}  // namespace poprt::cli
