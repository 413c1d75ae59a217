#include "poprt/compiler/driver/export.hpp"

#include <filesystem>
#include <new>
#include <optional>

#include "popef/io/atomic_file.hpp"
#include "poprt/compiler/driver/engine_cache.hpp"
#include "poprt/compiler/driver/in_memory.hpp"
#include "poprt/compiler/driver/pipeline.hpp"
#include "poprt/compiler/onnx/conversion.hpp"
#include "poprt/compiler/onnx/rewrite_registry.hpp"
#include "poprt/compiler/options/check_options.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/host_state.hpp"
#include "runtime/base/text.hpp"
#include "runtime/device/linked_program.hpp"

namespace poprt::compiler::driver {
namespace {

using popef::io::AtomicFile;

void checkJob(const Job& job) {
  checkOptions(job.options);
  onnx::checkRewriteNames(job.options);
  if (job.needsValues && !refittedConstantsOf(job.options).empty())
    fail("the engine options fitted.NAME change a report of an ONNX file, and cannot be kept in an archive");
  if (job.sources.empty()) fail("there are no models to fuse");
  const auto resolved = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  if (job.options.serializeIr && !job.destination.empty() &&
      resolved(job.options.serializedIrDest) == resolved(job.destination))
    fail("serializedIrDest (serialized_ir_dest) is the archive's own file, '{}'", job.destination);
}

/// A job that has been through the pipeline, and is yet to be delivered.
class Compilation {
 public:
  explicit Compilation(const Job& job) : options_(job.options), progress_(job.options) {
    const OptimisedModel optimised = optimise(job, progress_.stage(10, 20));
    if (options_.serializeIr)
      irFile_.emplace(options_.serializedIrDest).stream() << join(optimised.graphs, "\n", toText);
    model_ = runBackEnds(optimised, job);
  }

  void save(std::ostream& out) { writeArchive(model_, options_, out, progress_.stage(40, 100)); }

  std::shared_ptr<Executable> toExecutable() {
    return std::make_shared<Executable>(buildInMemory(model_, options_, progress_.stage(40, 100)));
  }

  report::Report toReport() {
    report::Report result = report::makeReport(model_.metadata.executable(), model_.program);
    progress_.stage(40, 100)(1);
    commitIrFile();
    return result;
  }

  /// This comes last, so that a job that fails leaves no file behind.
  void commitIrFile() {
    if (irFile_) irFile_->commit();
  }

 private:
  const CompilerOptions& options_;
  Progress progress_;
  std::optional<AtomicFile> irFile_;
  CompiledModel model_;
};

/// A job's archive. It comes from the engine cache, where it is put first if it is missing, or else straight from the
/// pipeline.
class Archive {
 public:
  explicit Archive(const Job& job) {
    const std::optional<CacheEntry> entry = CacheEntry::of(job);
    if (entry) refuseToReplace(entry->modelFiles(), job.destination);
    if (entry && !job.options.serializeIr) cached_ = entry->load();
    if (cached_) {
      logging::info("taking '{}' from the engine cache", entry->path().string());
      Progress(job.options).stage(0, 100)(1);
      return;
    }
    compilation_.emplace(job);
    if (entry && entry->store([&](std::ostream& out) { compilation_->save(out); })) cached_ = entry->load();
  }

  void save(std::ostream& out) { cached_ ? cached_->save(out) : compilation_->save(out); }

  std::shared_ptr<Executable> toExecutable() { return cached_ ? cached_ : compilation_->toExecutable(); }

  void commitIrFile() {
    if (compilation_) compilation_->commitIrFile();
  }

 private:
  std::shared_ptr<Executable> cached_;
  std::optional<Compilation> compilation_;
};

/// Fused models share their options, apart from the precision.
void takeConversionSettings(std::vector<Source>& sources, CompilerOptions& options) {
  for (Source& source : sources) {
    const std::string shared = options.precision;
    onnx::takeConversionSettings(source.model, options);
    if (!options.enableModelFusion) continue;
    const std::string own = std::exchange(options.precision, shared);
    if (source.precision.empty() && own != shared) source.precision = own;
  }
}

/// Checks the job, and then calls `deliver` with it, apart from the host's settings.
auto runJob(const Job& given, const auto& deliver) try {
  const base::StandardFloatMode floatMode;
  const base::StandardLocale locale;
  CompilerOptions options = given.options;
  Job job{given.sources, options, given.destination, given.needsValues};
  takeConversionSettings(job.sources, options);
  checkJob(job);
  return deliver(job);
} catch (const std::bad_alloc&) {
  fail("not enough memory to compile the model");
}

}  // namespace

void exportToStream(const Job& given, std::ostream& out) {
  runJob(given, [&](const Job& job) {
    Archive archive(job);
    archive.save(out);
    archive.commitIrFile();
  });
}

void exportToFile(const Job& given) {
  runJob(given, [&](const Job& job) {
    AtomicFile file(job.destination);  // A path that cannot be written fails now, and not after compiling.
    Archive archive(job);
    archive.save(file.stream());
    file.commit();
    archive.commitIrFile();
  });
}

std::shared_ptr<Executable> exportToMemory(const Job& given) {
  return runJob(given, [&](const Job& job) {
    Archive archive(job);
    std::shared_ptr<Executable> executable = archive.toExecutable();
    archive.commitIrFile();
    return executable;
  });
}

report::Report reportOn(Job given) {
  given.needsValues = false;
  return runJob(given, [&](const Job& job) { return Compilation(job).toReport(); });
}

report::Report reportOn(Executable& executable) {
  const device::LinkedProgram linked = device::link(executable.getPopefModel());
  device::verifyWeights(*linked.model);
  return report::makeReport(linked.model->name(), linked.program);
}

std::string convert(const Job& given) {
  return runJob(given, [](const Job& job) {
    return onnx::convertModel(job.sources[0].model, job.sources[0].outputs, job.options);
  });
}

}  // namespace poprt::compiler::driver
