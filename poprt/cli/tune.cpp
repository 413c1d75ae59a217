#include <algorithm>
#include <cmath>
#include <filesystem>

#include "popef/io/atomic_file.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/cli/settings_search.hpp"
#include "poprt/compiler/driver/export.hpp"
#include "poprt/compiler/onnx/conversion.hpp"
#include "poprt/compiler/onnx/model_summary.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {
namespace {

/// From begin() to the end of its scope, only errors are logged. Later trials would repeat the first one's warnings.
class Quiet {
 public:
  Quiet() = default;
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet() { logging::setLogLevel(usual_); }

  void begin() const { logging::setLogLevel(std::max(usual_, logging::Level::Err)); }

 private:
  logging::Level usual_ = logging::getLogLevel();
};

/// Whether some input's first axis is left for --batch_size to fill.
bool leavesBatchOpen(const std::string& model, const compiler::CompilerOptions& options) {
  return options.batchSize == 0 &&
         std::ranges::any_of(compiler::onnx::summarizeModel(model).inputs, [&](const auto& input) {
           return input.shape && !input.shape->empty() && !input.shape->front().size &&
                  !options.inputShapes.contains(input.name) &&
                  !options.dimensions.contains(input.shape->front().name) && !options.boundInputs.contains(input.name);
         });
}

SearchSpace searchSpaceOf(const TuneCommand& command, const compiler::CompilerOptions& options) {
  SearchSpace space{.precisions = {"fp32", "fp16"}, .batchIsOpen = leavesBatchOpen(command.model, options)};
  for (const auto& [key, value] : command.flags.compilerOptions) space.fixedOptions.insert(key);
  // Float8 is tried only when it is asked for, since it needs the user's data.
  if (options.precision != "fp32" || command.flags.precision || space.fixedOptions.contains("precision")) {
    space.precisions = {options.precision};
  } else if (!options.calibrationInputs.empty() || !options.fp8InputRanges.empty() || !options.fp8SkipOpNames.empty()) {
    throw UsageError("the flags of float8 need --precision fp8");
  } else if (!options.fp16SkipOpTypes.empty()) {
    space.precisions = {"fp16"};
  }
  if (space.fixedOptions.contains("num_ipus") || space.fixedOptions.contains("virtual_graph_mode") ||
      command.flags.shardingFile)
    space.ipus = options.numIpus;
  if (command.maxLatencyMilliseconds) space.maxLatencySeconds = *command.maxLatencyMilliseconds / 1e3;
  return space;
}

std::string compileCommandOf(const TuneCommand& command, const report::Settings& settings) {
  const std::string archive = std::filesystem::path(command.model).filename().replace_extension(".popef");
  std::vector<std::string> words = {"poprt", "compile", command.model, "-o", archive};
  words.insert(words.end(), command.typedFlags.begin(), command.typedFlags.end());
  if (settings.batchSize > 0) words.insert(words.end(), {"--batch_size", std::to_string(settings.batchSize)});
  if (!command.flags.precision) words.insert(words.end(), {"--precision", settings.precision});
  if (!settings.options.empty()) words.emplace_back("--compiler_options");
  for (const auto& [key, value] : settings.options) words.push_back(formatted("{}={}", key, value));
  return join(words, " ", asShellWord);
}

}  // namespace

void TuneCommand::run(std::ostream& out, std::ostream& progress) const {
  if (!isOnnxFile(model)) throw UsageError("tune needs a model whose name ends in .onnx");
  if (const double limit = maxLatencyMilliseconds.value_or(1); !std::isfinite(limit) || limit <= 0)
    throw UsageError("--max_latency_ms must be a number above 0");
  compiler::CompilerOptions given = flags.compileOptions();
  compiler::onnx::takeConversionSettings(model, given);  // What a converted model carries is not searched either.
  if (given.ipuVersion == "cpu") throw UsageError("tune needs a chip; --ipu_version is ipu21 or ipu2");
  const SearchSpace space = searchSpaceOf(*this, given);
  const bool lacksRanges = given.precision == "fp8" && given.calibrationInputs.empty() && given.fp8InputRanges.empty();
  given.calibrationInputs.clear();  // No scale of float8 changes a plan.
  given.showCompilationProgressBar = false;
  given.engineOptions["debug.allowOutOfMemory"] = "true";  // The report then says what would fit.
  std::optional<popef::io::AtomicFile> page;  // A path that cannot be written fails now, and not after the search.
  if (htmlFile) page.emplace(*htmlFile);

  int tried = 0;
  const Quiet quiet;
  const auto runTrial = [&](const report::Settings& settings) -> std::optional<report::Trial> {
    compiler::CompilerOptions options = given;
    options.precision = settings.precision;
    if (settings.batchSize > 0) options.batchSize = settings.batchSize;
    for (const auto& [key, value] : settings.options) setOption(options, key, {.text = value});
    try {
      report::Trial trial{
          settings,
          compiler::driver::reportOn(
              {.sources = {{model, flags.outputs}}, .options = options, .destination = htmlFile.value_or("")}),
          compileCommandOf(*this, settings)};
      progress << formatted("[{}] {}\n", ++tried, toText(trial)) << std::flush;
      if (lacksRanges) trial.report.warnings.emplace_back("To compile for fp8, add --calibrate or --fp8_input_range");
      quiet.begin();
      return trial;
    } catch (const Error& error) {
      // Once the model is known to compile, an error is about these settings alone.
      if (tried == 0) throw;
      progress << formatted("[{}] {}\n", ++tried, printable(error.what())) << std::flush;
      return std::nullopt;
    }
  };
  const report::Tuning tuning = searchSettings(space, runTrial);
  if (page) {
    page->stream() << toHtml(tuning);
    page->commit();
  }
  out << (json ? toJson(tuning) : toText(tuning));
}

}  // namespace poprt::cli
