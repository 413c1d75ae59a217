#include "poprt/compiler/compiler.hpp"

#include <filesystem>
#include <new>
#include <optional>

#include "popef/io/atomic_file.hpp"
#include "poprt/compiler/archive.hpp"
#include "poprt/compiler/check_options.hpp"
#include "poprt/compiler/import/importer.hpp"
#include "poprt/compiler/pipeline.hpp"
#include "poprt/compiler/progress.hpp"
#include "poprt/report/report.hpp"

namespace poprt::compiler {
namespace {

void refuseToReplace(const std::vector<std::string>& sources, const std::string& destination) {
  for (const std::string& source : sources) {
    if (std::error_code ignored; std::filesystem::equivalent(source, destination, ignored)) {
      fail("writing '{}' would replace a file of the model", destination);
    }
  }
}

/// Compiles, and hands the result to `deliver`. `fileName` is what that will write, if anything.
void compileAnd(const std::string& model, const std::vector<std::string>& outputs, const CompilerOptions& options,
                const std::string& fileName, const auto& deliver) {
  checkOptions(options);
  Progress progress(options);
  try {
    ImportedModel imported = importOnnx(model, outputs, options);
    refuseToReplace(imported.files, fileName);
    refuseToReplace(imported.files, options.serializedIrDest);
    const Graph graph = runPipeline(std::move(imported.graph), options, progress.stage(10, 20));

    std::optional<popef::io::AtomicFile> ir;
    if (options.serializeIr) ir.emplace(options.serializedIrDest).stream() << toText(graph);
    deliver(lower(graph, options), progress.stage(40, 100));
    if (ir) ir->commit();
  } catch (const std::bad_alloc&) {
    fail("not enough memory to compile the model");
  }
}

}  // namespace

void Compiler::compileAndExport(const std::string& model, const std::vector<std::string>& outputs, std::ostream& out,
                                const CompilerOptions& options) {
  compileAnd(model, outputs, options, "", [&](const CompiledModel& compiled, const StageProgress& progress) {
    writeArchive(compiled, options, out, progress);
  });
}

void Compiler::compileAndExport(const std::string& model, const std::vector<std::string>& outputs,
                                const std::string& fileName, const CompilerOptions& options) {
  popef::io::AtomicFile file(fileName);
  compileAnd(model, outputs, options, fileName, [&](const CompiledModel& compiled, const StageProgress& progress) {
    writeArchive(compiled, options, file.stream(), progress);
    file.commit();
  });
}

std::shared_ptr<Executable> Compiler::compile(const std::string& model, const std::vector<std::string>& outputs,
                                              const CompilerOptions& options) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) fail("there is no temporary folder to compile into (see TMPDIR): {}", error.message());

  // The mapping keeps the file's contents after its name has gone.
  struct Temporary {
    std::string path;
    ~Temporary() { std::remove(path.c_str()); }
  } const archive{popef::io::uniquePathIn(folder)};
  compileAndExport(model, outputs, archive.path, options);
  return std::make_shared<Executable>(archive.path);
}

std::string Compiler::compileAndGetSummaryReport(const std::string& model, const std::vector<std::string>& outputs,
                                                 const CompilerOptions& options, bool /*resetProfile*/) {
  std::string summary;
  compileAnd(model, outputs, options, "", [&](const CompiledModel& compiled, const StageProgress& progress) {
    summary = report::toText(report::makeReport(compiled.metadata.executable(), compiled.program));
    progress(1);
  });
  return summary;
}

}  // namespace poprt::compiler
