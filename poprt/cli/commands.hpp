// The subcommands, with their arguments as they were typed.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::cli {

/// The flags of the commands that read an ONNX model.
struct ModelFlags {
  std::vector<std::string> outputs;
  std::vector<std::string> inputShapes;
  std::vector<std::string> dimensions;
  std::vector<std::string> bindings;
  std::vector<std::string> calibration;
  std::vector<std::string> compilerOptions;
  std::vector<std::string> fp16SkipOpTypes;
  std::vector<std::string> fp8SkipOpNames;
  int64_t batchSize = 0;
  std::optional<std::string> precision;

  compiler::CompilerOptions options() const;
};

struct CompileCommand {
  std::vector<std::string> models;
  std::string archive;
  ModelFlags flags;
  std::optional<std::string> ipuVersion;
  bool pack = false;

  void run(std::ostream& out) const;
};

struct CompareCommand {
  std::string model;
  ModelFlags flags;
  std::vector<std::string> inputs;
  std::string referencePrecision = "fp32";
  double tolerance = 0.02;
  bool json = false;

  void run(std::ostream& out) const;
};

struct RunCommand {
  std::string archive;
  std::vector<std::string> inputs;
  std::string outputFolder;

  void run(std::ostream& out) const;
};

struct BenchCommand {
  std::string archive;
  std::vector<std::string> inputs;
  int iterations = 100;
  int clients = 1;
  bool profile = false;
  std::optional<std::string> traceFile;
  bool json = false;

  void run(std::ostream& out) const;
};

struct ReportCommand {
  std::string archive;
  bool json = false;
  std::optional<std::string> htmlFile;

  void run(std::ostream& out) const;
};

struct InspectCommand {
  std::string archive;
  bool json = false;

  void run(std::ostream& out) const;
};

}  // namespace poprt::cli
