#include "poprt/report/report.hpp"

#include <filesystem>

#include "popef/io/atomic_file.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/compiler/driver/export.hpp"
#include "poprt/executable.hpp"
#include "runtime/base/formatted.hpp"

namespace poprt::cli {
namespace {

report::Report reportOnArchive(const std::string& archive) {
  Executable executable(archive);
  return compiler::driver::reportOn(executable);
}

report::Report reportOnModels(const ReportCommand& command) {
  compiler::CompilerOptions options = command.flags.compileOptions();
  std::vector<compiler::ModelToFuse> models;
  models.reserve(command.files.size());
  for (const std::string& file : command.files) models.push_back({file});
  if (models.size() == 1) {
    models.front().outputs = command.flags.outputs;
  } else {
    dealOutputs(command.flags.outputs, models);
    options.enableModelFusion = true;
  }
  compiler::driver::Job job{.options = options, .destination = command.htmlFile.value_or("")};
  for (const compiler::ModelToFuse& each : models) job.sources.push_back({each.model, each.outputs});
  return compiler::driver::reportOn(job);
}

}  // namespace

void ReportCommand::run(std::ostream& out) const {
  const bool isArchive = !isOnnxFile(files.front());
  if (isArchive && files.size() > 1) throw UsageError("give one archive, or models whose names end in .onnx");
  if (isArchive && compileFlag) throw UsageError(formatted("{} needs a model whose name ends in .onnx", *compileFlag));
  if (std::error_code ignored; isArchive && htmlFile && std::filesystem::equivalent(files.front(), *htmlFile, ignored))
    fail("writing '{}' would replace the archive", *htmlFile);

  const report::Report summary = isArchive ? reportOnArchive(files.front()) : reportOnModels(*this);
  if (htmlFile) {
    popef::io::AtomicFile file(*htmlFile);
    file.stream() << toHtml(summary);
    file.commit();
  }
  out << (json ? toJson(summary) : toText(summary));
}

}  // namespace poprt::cli
