#include "poprt/compiler/driver/export.hpp"

#include <filesystem>
#include <new>
#include <optional>

#include "popef/io/atomic_file.hpp"
#include "popef/io/temporary_file.hpp"
#include "poprt/compiler/driver/engine_cache.hpp"
#include "poprt/compiler/driver/pipeline.hpp"
#include "poprt/compiler/onnx/rewrite_registry.hpp"
#include "poprt/compiler/options/check_options.hpp"
#include "poprt/logging.hpp"
#include "poprt/report/report.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::driver {
namespace {

using popef::io::AtomicFile;
using popef::io::TemporaryFile;

void checkJob(const Job& job) {
  checkOptions(job.options);
  onnx::checkRewriteNames(job.options);
  if (job.sources.empty()) fail("there are no models to fuse");
  const auto resolved = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  if (job.options.serializeIr && !job.destination.empty() &&
      resolved(job.options.serializedIrDest) == resolved(job.destination))
    fail("serializedIrDest (serialized_ir_dest) is the archive's own file, '{}'", job.destination);
}

[[noreturn]] void failForLackOfMemory() { fail("not enough memory to compile the model"); }

/// A job that has been through the pipeline, and is yet to be delivered.
class Compilation {
 public:
  explicit Compilation(const Job& job) try : options_(job.options), progress_(job.options) {
    const OptimisedModel optimised = optimise(job, progress_.stage(10, 20));
    if (options_.serializeIr)
      irFile_.emplace(options_.serializedIrDest).stream() << join(optimised.graphs, "\n", toText);
    model_ = runBackEnds(optimised, options_);
  } catch (const std::bad_alloc&) {
    failForLackOfMemory();
  }

  void writeTo(std::ostream& out) {
    writeArchiveTo(out);
    commitIrFile();
  }

  void writeTo(AtomicFile& file) {
    writeArchiveTo(file.stream());
    file.commit();
    commitIrFile();
  }

  std::shared_ptr<Executable> writeAndMap(const TemporaryFile& archive) {
    AtomicFile file(archive.path());
    writeTo(file);
    return std::make_shared<Executable>(archive.path());
  }

  std::string summary() try {
    std::string text = report::toText(report::makeReport(model_.metadata.executable(), model_.program));
    progress_.stage(40, 100)(1);
    commitIrFile();
    return text;
  } catch (const std::bad_alloc&) {
    failForLackOfMemory();
  }

 private:
  void writeArchiveTo(std::ostream& out) try {
    writeArchive(model_, options_, out, progress_.stage(40, 100));
  } catch (const std::bad_alloc&) {
    failForLackOfMemory();
  }

  /// This comes last, so that a job that fails leaves no file behind.
  void commitIrFile() {
    if (irFile_) irFile_->commit();
  }

  const CompilerOptions& options_;
  Progress progress_;
  std::optional<AtomicFile> irFile_;
  CompiledModel model_;
};

/// The job's archive from the engine cache, where it is compiled first if it is missing. Null if the job is not cached,
/// or the cache cannot take it.
std::shared_ptr<Executable> throughCache(const Job& job) {
  const std::optional<CacheEntry> entry = CacheEntry::of(job);
  if (!entry) return nullptr;
  refuseToReplace(entry->modelFiles(), job.destination);
  if (auto hit = job.options.serializeIr ? nullptr : entry->load()) {
    Progress(job.options).stage(0, 100)(1);
    return hit;
  }
  Compilation compilation(job);
  try {
    const TemporaryFile archive(entry->folder());
    std::shared_ptr<Executable> executable = compilation.writeAndMap(archive);
    entry->store(archive);
    return executable;
  } catch (const popef::Error& error) {
    logging::warn("compiling again without the engine cache: {}", error.what());
    return nullptr;
  }
}

}  // namespace

void exportToStream(const Job& job, std::ostream& out) {
  checkJob(job);
  if (const auto cached = throughCache(job)) return cached->save(out);
  Compilation(job).writeTo(out);
}

void exportToFile(const Job& job) {
  checkJob(job);
  AtomicFile file(job.destination);  // A path that cannot be written fails now, and not after compiling.
  if (const auto cached = throughCache(job)) {
    cached->save(file.stream());
    return file.commit();
  }
  Compilation(job).writeTo(file);
}

std::shared_ptr<Executable> exportToMemory(const Job& job) {
  checkJob(job);
  if (auto cached = throughCache(job)) return cached;
  const TemporaryFile archive;
  return Compilation(job).writeAndMap(archive);
}

std::string summarize(const Job& job) {
  checkJob(job);
  return Compilation(job).summary();
}

}  // namespace poprt::compiler::driver
