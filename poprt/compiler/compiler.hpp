#pragma once

#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/error.hpp"
#include "poprt/executable.hpp"

namespace poprt::compiler {

/// One of several models for one archive.
struct ModelToFuse {
  std::string model;                      ///< As in Compiler::compile.
  std::vector<std::string> outputs = {};  ///< The same.
  std::string precision = "";             ///< If not empty, it takes the place of CompilerOptions::precision.
  int64_t batchSize = 0;                  ///< The same, if not 0.
};

/// A model's tile memory and simulated cycles, as `poprt report` gives them.
struct Report {
  std::string text;
  std::string json;
  std::string html;  ///< One page that needs no other file.
};

/// Compiles ONNX models. Any number of threads may do so at once.
///
/// `model` is the path of an ONNX file, or its serialized bytes. `outputs` may name any tensors of the graph; if it is
/// empty, they are the graph's own outputs. A model or an option that cannot be compiled throws poprt::Error, and an
/// archive that cannot be written popef::Error.
class Compiler {
 public:
  /// Nothing is written before the model has compiled.
  static void compileAndExport(const std::string& model, const std::vector<std::string>& outputs, std::ostream& out,
                               const CompilerOptions& options = CompilerOptions());

  /// An existing file is replaced only once the new one is complete.
  static void compileAndExport(const std::string& model, const std::vector<std::string>& outputs,
                               const std::string& fileName, const CompilerOptions& options = CompilerOptions());

  /// The executable is built in memory, or read from the engine cache.
  static std::shared_ptr<Executable> compile(const std::string& model, const std::vector<std::string>& outputs,
                                             const CompilerOptions& options = CompilerOptions());

  /// The same for several models that will share a device and their activations' memory. The tensors of model i are
  /// named `graph<i>/<name>`. A name in `inputShapes`, `dimensions` or `boundInputs` may have that prefix too. Without
  /// it, it applies to each model that has such a name.
  static void compileAndExportFused(const std::vector<ModelToFuse>& models, std::ostream& out,
                                    const CompilerOptions& options = CompilerOptions());
  static void compileAndExportFused(const std::vector<ModelToFuse>& models, const std::string& fileName,
                                    const CompilerOptions& options = CompilerOptions());
  static std::shared_ptr<Executable> compileFused(const std::vector<ModelToFuse>& models,
                                                  const CompilerOptions& options = CompilerOptions());

  /// The model's tile memory and simulated cycles, as `poprt report` prints them. Nothing is written.
  /// `resetProfile` has no effect: each call starts with a fresh profile.
  static std::string compileAndGetSummaryReport(const std::string& model, const std::vector<std::string>& outputs,
                                                const CompilerOptions& options = CompilerOptions(),
                                                bool resetProfile = true);

  /// The same in all three forms. The executable must have been compiled for a chip.
  static Report report(const std::string& model, const std::vector<std::string>& outputs,
                       const CompilerOptions& options = CompilerOptions());
  static Report report(Executable& executable);

  /// What the model declares. Nothing is compiled.
  static popef::ModelDescription describe(const std::string& model);

  /// PopRT's separate step before compiling, which is not needed here. It returns the bytes of an ONNX model with the
  /// options' shapes, and their precision and packing among its metadata. Compiling that model applies those.
  static std::string convert(const std::string& model, const std::vector<std::string>& outputs,
                             const CompilerOptions& options = CompilerOptions());
};

}  // namespace poprt::compiler
