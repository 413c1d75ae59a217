#include "poprt/compiler/compiler.hpp"

#include <array>
#include <filesystem>
#include <new>
#include <optional>

#include "popef/io/atomic_file.hpp"
#include "popef/io/temporary_file.hpp"
#include "poprt/compiler/archive.hpp"
#include "poprt/compiler/check_options.hpp"
#include "poprt/compiler/engine_cache.hpp"
#include "poprt/compiler/fusion.hpp"
#include "poprt/compiler/import/importer.hpp"
#include "poprt/compiler/packing.hpp"
#include "poprt/compiler/pipeline.hpp"
#include "poprt/compiler/progress.hpp"
#include "poprt/report/report.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler {
namespace {

void refuseToReplace(const std::vector<std::string>& sources, const std::string& destination) {
  for (const std::string& source : sources) {
    if (std::error_code ignored; std::filesystem::equivalent(source, destination, ignored)) {
      fail("writing '{}' would replace a file of the model", destination);
    }
  }
}

struct Optimised {
  std::vector<Graph> graphs;
  std::optional<Packing> packing;
};

/// The graphs, ready to be lowered. `fileName` is what will be written, if anything.
Optimised optimise(std::span<const Source> sources, const CompilerOptions& options, const std::string& fileName,
                   const StageProgress& progress) {
  Optimised result;
  std::vector<Graph>& graphs = result.graphs;
  const auto optimiseOne = [&](const CompilerOptions& own) {
    const Source& source = sources[graphs.size()];
    const StageProgress ownProgress = [&](double done) { progress((graphs.size() + done) / sources.size()); };
    ImportedModel imported = own.pack ? importForPacks(source.model, source.outputs, own, ownProgress)
                                      : importOnnx(source.model, source.outputs, own);
    if (imported.packing && options.enableModelFusion) fail("a model for packs cannot be fused");
    refuseToReplace(imported.files, fileName);
    refuseToReplace(imported.files, options.serializedIrDest);
    if (!own.pack) imported.graph = findPatterns(std::move(imported.graph), own, ownProgress);
    graphs.push_back(finishGraph(std::move(imported.graph), own, ownProgress));
    result.packing = std::move(imported.packing);
  };
  if (!options.enableModelFusion) {
    optimiseOne(options);
    return result;
  }
  for (const CompilerOptions& own : optionsForEach(sources, options)) {
    withContext([&] { return formatted("model {}", graphs.size()); },
                [&] {
                  checkPrecision(own);
                  optimiseOne(own);
                });
    addPrefix(fusionPrefix(graphs.size() - 1), graphs.back());
  }
  return result;
}

/// Compiles, and hands the result to `deliver`.
void compileAnd(std::span<const Source> sources, const CompilerOptions& options, const std::string& fileName,
                const auto& deliver) {
  Progress progress(options);
  try {
    const auto [graphs, packing] = optimise(sources, options, fileName, progress.stage(10, 20));
    std::optional<popef::io::AtomicFile> ir;
    if (options.serializeIr) ir.emplace(options.serializedIrDest).stream() << join(graphs, "\n", toText);
    deliver(lower(graphs, packing, options), progress.stage(40, 100));
    if (ir) ir->commit();
  } catch (const std::bad_alloc&) {
    fail("not enough memory to compile the model");
  }
}

/// `fileName` is as in `optimise`.
void compileInto(std::ostream& out, std::span<const Source> sources, const CompilerOptions& options,
                 const std::string& fileName, const std::function<void()>& commit) {
  compileAnd(sources, options, fileName, [&](const CompiledModel& compiled, const StageProgress& progress) {
    writeArchive(compiled, options, out, progress);
    commit();
  });
}

void compileToTemporary(const std::string& path, std::span<const Source> sources, const CompilerOptions& options) {
  popef::io::AtomicFile file(path);
  compileInto(file.stream(), sources, options, "", [&] { file.commit(); });
}

/// Checks the request, and serves it through the engine cache. Null if that is not to be used.
std::shared_ptr<Executable> throughCache(std::span<const Source> sources, const CompilerOptions& options,
                                         const std::string& fileName) {
  checkOptions(options);
  if (sources.empty()) fail("there are no models to fuse");
  const std::optional<CacheEntry> entry = CacheEntry::of(sources, options);
  if (!entry) return nullptr;
  refuseToReplace(entry->modelFiles(), fileName);
  return entry->obtain([&](const std::string& path) { compileToTemporary(path, sources, options); });
}

void exportTo(
    std::ostream& out, std::span<const Source> sources, const CompilerOptions& options,
    const std::string& fileName = "", const std::function<void()>& commit = [] {}) {
  const std::shared_ptr<Executable> cached = throughCache(sources, options, fileName);
  if (!cached) return compileInto(out, sources, options, fileName, commit);
  cached->save(out);
  commit();
}

void exportTo(const std::string& fileName, std::span<const Source> sources, const CompilerOptions& options) {
  const auto resolved = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  if (options.serializeIr && resolved(options.serializedIrDest) == resolved(fileName))
    fail("serializedIrDest (serialized_ir_dest) is the archive's own file, '{}'", fileName);
  popef::io::AtomicFile file(fileName);
  exportTo(file.stream(), sources, options, fileName, [&] { file.commit(); });
}

std::shared_ptr<Executable> compileToMemory(std::span<const Source> sources, const CompilerOptions& options) {
  if (auto cached = throughCache(sources, options, "")) return cached;
  const popef::io::TemporaryFile archive;
  compileToTemporary(archive.path(), sources, options);
  return std::make_shared<Executable>(archive.path());
}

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

}  // namespace

void Compiler::compileAndExport(const std::string& model, const std::vector<std::string>& outputs, std::ostream& out,
                                const CompilerOptions& options) {
  exportTo(out, std::array{Source{model, outputs}}, options);
}

void Compiler::compileAndExport(const std::string& model, const std::vector<std::string>& outputs,
                                const std::string& fileName, const CompilerOptions& options) {
  exportTo(fileName, std::array{Source{model, outputs}}, options);
}

std::shared_ptr<Executable> Compiler::compile(const std::string& model, const std::vector<std::string>& outputs,
                                              const CompilerOptions& options) {
  return compileToMemory(std::array{Source{model, outputs}}, options);
}

void Compiler::compileAndExportFused(const std::vector<ModelToFuse>& models, std::ostream& out,
                                     const CompilerOptions& options) {
  exportTo(out, sourcesOf(models), withFusion(options));
}

void Compiler::compileAndExportFused(const std::vector<ModelToFuse>& models, const std::string& fileName,
                                     const CompilerOptions& options) {
  exportTo(fileName, sourcesOf(models), withFusion(options));
}

std::shared_ptr<Executable> Compiler::compileFused(const std::vector<ModelToFuse>& models,
                                                   const CompilerOptions& options) {
  return compileToMemory(sourcesOf(models), withFusion(options));
}

std::string Compiler::compileAndGetSummaryReport(const std::string& model, const std::vector<std::string>& outputs,
                                                 const CompilerOptions& options, bool /*resetProfile*/) {
  checkOptions(options);
  std::string summary;
  compileAnd(std::array{Source{model, outputs}}, options, "",
             [&](const CompiledModel& compiled, const StageProgress& progress) {
               summary = report::toText(report::makeReport(compiled.metadata.executable(), compiled.program));
               progress(1);
             });
  return summary;
}

}  // namespace poprt::compiler
