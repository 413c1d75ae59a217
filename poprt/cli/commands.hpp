// The subcommands, with their arguments as they were typed.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "poprt/cli/arguments.hpp"
#include "poprt/compiler/compiler.hpp"

namespace poprt::cli {

/// The flags of the commands that read an ONNX model.
struct ModelFlags {
  std::vector<std::string> outputs;
  Assignments inputShapes;
  Assignments dimensions;
  Assignments bindings;
  Assignments calibration;
  Assignments fp8InputRanges;
  Assignments compilerOptions;
  std::vector<std::string> fp16SkipOpTypes;
  std::vector<std::string> fp8SkipOpNames;
  int64_t batchSize = 0;
  std::optional<std::string> precision;

  compiler::CompilerOptions options() const;
  /// Sets a field that has a flag of its own name, unless --compiler_options disagrees.
  void setFromFlag(compiler::CompilerOptions& options, const std::string& key,
                   const std::optional<std::string>& value) const;
};

/// The flags of the commands that compile one.
struct CompileFlags : ModelFlags {
  std::optional<std::string> ipuVersion;
  std::optional<std::string> shardingFile;
  bool pack = false;

  compiler::CompilerOptions compileOptions() const;
};

/// Gives each model those of the outputs that start with its graph<i>/.
void dealOutputs(const std::vector<std::string>& outputs, std::vector<compiler::ModelToFuse>& models);

struct CompileCommand {
  std::vector<std::string> models;
  std::string archive;
  CompileFlags flags;

  void run(std::ostream& out) const;
};

struct CompareCommand {
  std::string model;
  ModelFlags flags;
  Assignments inputs;
  Assignments expected;
  std::string referencePrecision = "fp32";
  double tolerance = 0.02;
  bool json = false;

  void run(std::ostream& out) const;
};

struct RunCommand {
  std::string archive;
  Assignments inputs;
  std::string outputFolder;

  void run(std::ostream& out) const;
};

struct BenchCommand {
  std::string archive;
  std::shared_ptr<Executable> executable;  // If set, it is timed in place of the archive.
  Assignments inputs;
  Assignments inputShapes;
  int iterations = 100;
  int clients = 1;
  bool randomInputs = false;  // Floats that are not given are noise, and not zeros.
  bool profile = false;
  std::optional<std::string> traceFile;
  bool json = false;

  void run(std::ostream& out) const;
};

struct ReportCommand {
  std::vector<std::string> files;  // One archive, or the models to plan.
  CompileFlags flags;
  std::optional<std::string> compileFlag;  // The name of one of those, if any was given.
  bool json = false;
  std::optional<std::string> htmlFile;

  void run(std::ostream& out) const;
};

struct TuneCommand {
  std::string model;
  CompileFlags flags;
  std::vector<std::string> typedFlags;  // Those same flags, as words for a further command.
  std::optional<double> maxLatencyMilliseconds;
  bool json = false;
  std::optional<std::string> htmlFile;

  void run(std::ostream& out, std::ostream& progress) const;
};

struct InspectCommand {
  std::string file;  // An archive or a model.
  bool json = false;

  void run(std::ostream& out) const;
};

/// Replaces this process with poprt-server, which lies beside its program.
[[noreturn]] void becomeServer(std::vector<std::string> arguments);

}  // namespace poprt::cli
