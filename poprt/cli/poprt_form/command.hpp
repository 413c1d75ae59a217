// PopRT's own form of the command line, which has no subcommand.
#pragma once

#include "poprt/cli/commands.hpp"

namespace poprt::cli::poprt_form {

/// One entry of a configuration's model_fusion list.
struct FusedModelFlags {
  std::string model;
  Assignments inputShapes;
  std::string precision;
  int64_t batchSize = 0;
};

struct Command {
  std::string model;
  std::vector<FusedModelFlags> fusedModels;
  CompileFlags flags;
  std::string outputFolder = ".";
  bool exportsArchive = false;
  bool runs = false;
  bool shows = false;
  bool hidesProgress = false;
  Assignments packArguments;
  // The fields of CompilerOptions that have a flag of their name.
  std::map<std::string, std::optional<std::string>> optionFlags;
  int64_t batchAxis = 0;
  std::optional<std::string> convertedModel;
  std::optional<std::string> convertedOpset;

  void run(std::ostream& out) const;
};

}  // namespace poprt::cli::poprt_form
