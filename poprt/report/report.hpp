// A compiled model's tile memory and simulated cycles, as text, JSON and HTML.
#pragma once

#include <string>
#include <vector>

#include "runtime/ipu/host_model.hpp"
#include "runtime/ipu/memory_map.hpp"

namespace poprt::report {

struct StepReport {
  std::string name;
  std::string primitive;
  std::string result;
  int64_t tiles;
  int64_t passes;
  program::Cycles cycles;
  ipu::MemoryMap::Usage memory;
  int64_t scratchBytes;  // On each of its tiles.
};

struct FusedModelReport {
  program::Cycles cycles;
  ipu::BatchTime time;
};

/// For fused models, the memory and the steps are those of all, and the cycles and the time those of the slowest.
struct Report {
  std::string model;
  const ipu::Target* target;
  int64_t ioTiles;
  program::Cycles cycles;
  ipu::BatchTime time;
  bool fits;
  std::vector<int64_t> tileBytes;
  int64_t codeBytes;
  std::vector<StepReport> steps;  // Without those that serve the host.
  std::vector<std::string> warnings;
  std::vector<FusedModelReport> fusedModels;  // Empty unless there are several.

  int64_t maxTileBytes() const;
  double meanTileBytes() const;
};

/// Throws if the program has no tile plan.
Report makeReport(const std::string& model, const program::Program& program);

std::string toText(const Report& report);
std::string toJson(const Report& report);

/// One page that needs no other file and no network.
std::string toHtml(const Report& report);

}  // namespace poprt::report
