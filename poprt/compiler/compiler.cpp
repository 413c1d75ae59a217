#include "poprt/compiler/compiler.hpp"

#include <filesystem>
#include <new>

#include "popef/io/atomic_file.hpp"
#include "poprt/compiler/archive.hpp"
#include "poprt/compiler/check_options.hpp"
#include "poprt/compiler/import/importer.hpp"
#include "poprt/compiler/pipeline.hpp"
#include "poprt/compiler/progress.hpp"

namespace poprt::compiler {

void Compiler::compileAndExport(const std::string& model, const std::vector<std::string>& outputs, std::ostream& out,
                                const CompilerOptions& options) {
  checkOptions(options);
  Progress progress(options);
  try {
    const Graph graph = runPipeline(importOnnx(model, outputs, options), options, progress.stage(10, 30));
    writeArchive(graph, options, out, progress.stage(30, 100));
  } catch (const std::bad_alloc&) {
    fail("not enough memory to compile the model");
  }
}

void Compiler::compileAndExport(const std::string& model, const std::vector<std::string>& outputs,
                                const std::string& fileName, const CompilerOptions& options) {
  if (std::error_code ignored; std::filesystem::equivalent(model, fileName, ignored)) {
    fail("the archive '{}' would replace the model that it is compiled from", fileName);
  }
  popef::io::AtomicFile file(fileName);
  compileAndExport(model, outputs, file.stream(), options);
  file.commit();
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

}  // namespace poprt::compiler
