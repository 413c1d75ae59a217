#include "poprt/compiler/compiler.hpp"

#include "poprt/compiler/driver/export.hpp"
#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/logging.hpp"

namespace poprt::compiler {
namespace {

using driver::Source;

std::vector<Source> sourcesOf(const std::vector<ModelToFuse>& models) {
  std::vector<Source> sources;
  sources.reserve(models.size());
  for (const ModelToFuse& each : models) sources.push_back({each.model, each.outputs, each.precision, each.batchSize});
  return sources;
}

CompilerOptions withFusion(CompilerOptions options) {
  options.enableModelFusion = true;
  return options;
}

Report inAllForms(const report::Report& plan) { return {toText(plan), toJson(plan), toHtml(plan)}; }

}  // namespace

void Compiler::compileAndExport(const std::string& model, const std::vector<std::string>& outputs, std::ostream& out,
                                const CompilerOptions& options) {
  driver::exportToStream({{Source{model, outputs}}, options}, out);
}

void Compiler::compileAndExport(const std::string& model, const std::vector<std::string>& outputs,
                                const std::string& fileName, const CompilerOptions& options) {
  driver::exportToFile({{Source{model, outputs}}, options, fileName});
}

std::shared_ptr<Executable> Compiler::compile(const std::string& model, const std::vector<std::string>& outputs,
                                              const CompilerOptions& options) {
  return driver::exportToMemory({{Source{model, outputs}}, options});
}

void Compiler::compileAndExportFused(const std::vector<ModelToFuse>& models, std::ostream& out,
                                     const CompilerOptions& options) {
  driver::exportToStream({sourcesOf(models), withFusion(options)}, out);
}

void Compiler::compileAndExportFused(const std::vector<ModelToFuse>& models, const std::string& fileName,
                                     const CompilerOptions& options) {
  driver::exportToFile({sourcesOf(models), withFusion(options), fileName});
}

std::shared_ptr<Executable> Compiler::compileFused(const std::vector<ModelToFuse>& models,
                                                   const CompilerOptions& options) {
  return driver::exportToMemory({sourcesOf(models), withFusion(options)});
}

std::string Compiler::compileAndGetSummaryReport(const std::string& model, const std::vector<std::string>& outputs,
                                                 const CompilerOptions& options, bool resetProfile) {
  if (!resetProfile) logging::warn("resetProfile has no effect: each report starts with a fresh profile");
  return toText(driver::reportOn({{Source{model, outputs}}, options}));
}

Report Compiler::report(const std::string& model, const std::vector<std::string>& outputs,
                        const CompilerOptions& options) {
  return inAllForms(driver::reportOn({{Source{model, outputs}}, options}));
}

Report Compiler::report(Executable& executable) { return inAllForms(driver::reportOn(executable)); }

popef::ModelDescription Compiler::describe(const std::string& model) { return onnx::describeModel(model); }

std::string Compiler::convert(const std::string& model, const std::vector<std::string>& outputs,
                              const CompilerOptions& options) {
  return driver::convert({{Source{model, outputs}}, options});
}

}  // namespace poprt::compiler
