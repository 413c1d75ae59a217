// `poprt --input_model M --export_popef`, in terms of the subcommands.
#include <algorithm>
#include <filesystem>

#include "popef/io/atomic_file.hpp"
#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/compiler/model_summary.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::cli {

namespace {

namespace fs = std::filesystem;
using compiler::Compiler;
using compiler::CompilerOptions;

void applyPackArguments(const std::vector<std::string>& arguments, CompilerOptions& options) {
  for (const auto& [key, value] : parseAssignments(arguments, "--pack_args")) {
    options.pack = true;
    if (key == "max_valid_num") {
      setOption(options, "pack_max_valid_num", value);
      continue;
    }
    if (key != "segment_max_size")
      throw UsageError(formatted("--pack_args: '{}' is not supported; max_valid_num and segment_max_size are", key));
    const auto isLength = [&](int64_t size) { return std::to_string(size) == value; };
    if (std::ranges::none_of(options.inputShapes,
                             [&](const auto& input) { return input.second.size() > 1 && isLength(input.second[1]); }) &&
        std::ranges::none_of(options.dimensions, [&](const auto& dimension) { return isLength(dimension.second); })) {
      throw UsageError(formatted(
          "--pack_args: segment_max_size must be the length of a row, as --input_shape or --dim gives it, not {}",
          value));
    }
  }
}

CompilerOptions optionsOf(const PoprtCommand& command) {
  CompilerOptions options = command.flags.compileOptions();
  for (const auto& [key, value] : command.optionFlags) {
    if (value) setOption(options, key, *value);
  }
  if (command.hidesProgress) options.showCompilationProgressBar = false;
  applyPackArguments(command.packArguments, options);
  for (int index = 0; const FusedModelFlags& model : command.fusedModels) {
    for (const auto& [name, shape] : ModelFlags{.inputShapes = model.inputShapes}.options().inputShapes) {
      options.inputShapes.try_emplace(formatted("graph{}/{}", index, name), shape);
    }
    ++index;
  }
  return options;
}

void compileTo(const std::string& archive, const PoprtCommand& command, const CompilerOptions& options) {
  if (command.fusedModels.empty())
    return Compiler::compileAndExport(command.model, command.flags.outputs, archive, options);
  std::vector<compiler::ModelToFuse> models;
  models.reserve(command.fusedModels.size());
  for (const FusedModelFlags& model : command.fusedModels)
    models.push_back({model.model, {}, model.precision, model.batchSize});
  dealOutputs(command.flags.outputs, models);
  Compiler::compileAndExportFused(models, archive, options);
}

void bench(const std::string& archive, std::ostream& out) {
  const auto model = Executable(archive).getPopefModel();
  for (const popef::Anchor& anchor : model->metadata.anchors()) {
    if (anchor.isWeight() || anchor.tensorInfo().shape().empty()) continue;
    out << formatted("Batch size: {}\n", model->metadata.pack() ? 1 : anchor.tensorInfo().shape().front());
    break;
  }
  BenchCommand{.archive = archive, .randomInputs = true}.run(out);
}

/// Removes a file, or a folder that is empty.
struct Provisional {
  fs::path path;
  ~Provisional() {
    std::error_code ignored;
    if (!path.empty()) fs::remove(path, ignored);
  }
};

}  // namespace

void PoprtCommand::run(std::ostream& out) const {
  if (model.empty() == fusedModels.empty())
    throw UsageError("give either --input_model, or a --config_yaml with a model_fusion list");
  if (!exportsArchive && !runs && !shows) {
    throw UsageError(formatted("{}this PopRT writes no converted ONNX file; give --export_popef, --run or --show",
                               convertedModel ? "--output_model is not supported: " : ""));
  }
  if (batchAxis != 0)
    throw UsageError("--batch_axis is not supported unless it is 0; give whole shapes with --input_shape");
  const CompilerOptions options = optionsOf(*this);
  if (convertedModel)
    logging::warn("--output_model is not supported: no converted ONNX file is needed, and none is written");
  if (convertedOpset) logging::warn("--convert_version has no effect: every opset is compiled as it is");

  if (shows && !model.empty()) out << compiler::summarizeModel(model);
  for (const FusedModelFlags& each : fusedModels) out << (shows ? compiler::summarizeModel(each.model) : "");
  if (!exportsArchive && !runs) return;

  fs::path archive = fs::path(outputFolder) / "executable.popef";
  Provisional provisional;
  if (std::error_code error; !exportsArchive) {
    provisional.path = archive = popef::io::uniquePathIn(fs::temp_directory_path());
  } else if (fs::create_directories(outputFolder, error)) {
    provisional.path = outputFolder;  // It goes only if it stays empty.
  } else if (error) {
    fail("cannot create '{}': {}", outputFolder, error.message());
  }
  compileTo(archive, *this, options);
  if (runs) bench(archive, out);
}

}  // namespace poprt::cli
