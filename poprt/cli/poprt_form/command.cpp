// `poprt --input_model M --export_popef`, in terms of the subcommands.
#include "poprt/cli/poprt_form/command.hpp"

#include <unistd.h>

#include <filesystem>

#include "popef/io/atomic_file.hpp"
#include "poprt/compiler/onnx/model_summary.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::cli::poprt_form {

namespace {

namespace fs = std::filesystem;
using compiler::Compiler;
using compiler::CompilerOptions;

void applyPackArguments(const Assignments& arguments, CompilerOptions& options) {
  for (const auto& [key, value] : arguments) {
    options.pack = true;
    if (key == "max_valid_num") {
      setOption(options, "pack_max_valid_num", value);
    } else if (key != "segment_max_size") {
      throw UsageError(formatted("--pack_args: '{}' is not supported; max_valid_num and segment_max_size are", key));
    }
  }
}

void checkSegmentSize(const Assignments& packArguments, const popef::Metadata& compiled) {
  const auto arguments = wordsOf(packArguments, "--pack_args");
  const auto size = arguments.find("segment_max_size");
  if (size == arguments.end() || size->second == std::to_string(compiled.pack()->rowLength)) return;
  throw UsageError(formatted("--pack_args: segment_max_size must be the length of a row, which is {}, not {}",
                             compiled.pack()->rowLength, size->second));
}

CompilerOptions optionsOf(const Command& command) {
  CompilerOptions options = command.flags.compileOptions();
  for (const auto& [key, value] : command.optionFlags) command.flags.setFromFlag(options, key, value);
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

std::vector<compiler::ModelToFuse> modelsToFuse(const Command& command) {
  std::vector<compiler::ModelToFuse> models;
  models.reserve(command.fusedModels.size());
  for (const FusedModelFlags& model : command.fusedModels)
    models.push_back({model.model, {}, model.precision, model.batchSize});
  dealOutputs(command.flags.outputs, models);
  return models;
}

void compileTo(const std::string& archive, const Command& command, const CompilerOptions& options) {
  if (command.fusedModels.empty())
    return Compiler::compileAndExport(command.model, command.flags.outputs, archive, options);
  Compiler::compileAndExportFused(modelsToFuse(command), archive, options);
}

std::shared_ptr<Executable> compileToMemory(const Command& command, const CompilerOptions& options) {
  return command.fusedModels.empty() ? Compiler::compile(command.model, command.flags.outputs, options)
                                     : Compiler::compileFused(modelsToFuse(command), options);
}

void printBatchSize(const popef::Metadata& metadata, std::ostream& out) {
  for (const popef::Anchor& anchor : metadata.anchors()) {
    if (anchor.isWeight() || anchor.tensorInfo().shape().empty()) continue;
    out << formatted("Batch size: {}{}\n", metadata.pack() ? 1 : anchor.tensorInfo().shape().front(),
                     anchor.fusedModel() ? ", of the first model, which alone is timed" : "");
    return;
  }
}

/// Creates a folder, and removes again what it has created if that stays empty.
class OutputFolder {
 public:
  explicit OutputFolder(const fs::path& path) {
    std::error_code error;
    for (fs::path level = path; !level.empty() && !fs::exists(level, error) && !error; level = level.parent_path())
      created_.push_back(level);
    fs::create_directories(path, error);
    if (error) fail("cannot create '{}': {}", path.string(), error.message());
  }
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder() {
    for (const fs::path& level : created_) ::rmdir(level.c_str());
  }

 private:
  std::vector<fs::path> created_;
};

void compileAndRun(const Command& command, const CompilerOptions& options, std::ostream& out) {
  const std::string archive = fs::path(command.outputFolder) / "executable.popef";
  if (!command.runs && !command.packArguments.contains("segment_max_size")) return compileTo(archive, command, options);

  const std::shared_ptr<Executable> executable = compileToMemory(command, options);
  const popef::Metadata& metadata = executable->getPopefModel()->metadata;
  checkSegmentSize(command.packArguments, metadata);
  if (command.exportsArchive) executable->save(archive);
  if (!command.runs) return;
  printBatchSize(metadata, out);
  BenchCommand{.executable = executable, .randomInputs = true}.run(out);
}

}  // namespace

void Command::run(std::ostream& out) const {
  if (model.empty() == fusedModels.empty())
    throw UsageError("give either --input_model, or a --config_yaml with a model_fusion list");
  if (!exportsArchive && !runs && !shows && !convertedModel)
    throw UsageError("give --output_model, --export_popef, --run or --show");
  const bool converts = convertedModel && fusedModels.empty();
  if (convertedModel && !converts)
    logging::warn("--output_model has no effect: fused models are joined when compiling");
  if (batchAxis != 0)
    throw UsageError("--batch_axis is not supported unless it is 0; give whole shapes with --input_shape");
  const CompilerOptions options = optionsOf(*this);
  if (convertedOpset) logging::warn("--convert_version has no effect: every opset is compiled as it is");

  if (shows && !model.empty()) out << toText(compiler::onnx::summarizeModel(model));
  for (const FusedModelFlags& each : fusedModels)
    out << (shows ? toText(compiler::onnx::summarizeModel(each.model)) : "");

  const OutputFolder folder(exportsArchive || converts ? outputFolder : ".");
  // It is put in place last, so that a failure leaves no file.
  std::optional<popef::io::AtomicFile> converted;
  if (converts) {
    const fs::path path = fs::path(outputFolder) / *convertedModel;
    if (std::error_code ignored; fs::equivalent(path, model, ignored))
      fail("writing '{}' would replace the model", path.string());
    converted.emplace(path).stream() << Compiler::convert(model, flags.outputs, options);
  }
  if (exportsArchive || runs) compileAndRun(*this, options, out);
  if (converted) converted->commit();
}

}  // namespace poprt::cli::poprt_form
