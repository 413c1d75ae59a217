// The subcommands, with their arguments as they were typed.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace poprt::cli {

struct CompileCommand {
  std::vector<std::string> models;
  std::string archive;
  std::vector<std::string> outputs;
  std::vector<std::string> inputShapes;
  std::vector<std::string> dimensions;
  std::vector<std::string> bindings;
  std::vector<std::string> compilerOptions;
  std::vector<std::string> fp16SkipOpTypes;
  int64_t batchSize = 0;
  std::optional<std::string> precision;
  std::optional<std::string> ipuVersion;
  bool pack = false;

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
