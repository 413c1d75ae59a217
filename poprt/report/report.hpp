// A compiled model's tile memory and simulated cycles, as text, JSON and HTML.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/simulator/host_model.hpp"
#include "runtime/simulator/poplar_memory.hpp"

namespace poprt::report {

struct StepReport {
  std::string name;
  std::string primitive;
  std::string result;
  int64_t tiles;
  int64_t passes;
  program::Cycles cycles;
  simulator::MemoryMap::Usage memory;
  int64_t scratchBytes;  // On each of its tiles.
  int64_t ipu;
  int64_t stage;
  std::string method;  // Of a gather: "lookup" or "search".
};

struct IpuReport {
  int64_t maxTileBytes;
  int64_t codeBytes;
  int64_t cycles;
  int64_t linkBytes = 0;  // That it receives for each batch.
};

struct StageReport {
  int64_t ipu = 0;
  int64_t cycles = 0;
};

struct FusedModelReport {
  program::Cycles cycles;
  simulator::BatchTime time;
};

/// Time in which the chip does no useful arithmetic, or does it slower than it could.
struct Loss {
  std::string cause;
  double share;      // Of a batch's time.
  std::string cure;  // Empty if we know of none.
};

/// Operations that take no notable part in any model that has been measured on a chip.
struct Unchecked {
  double share = 0;                     // Of the cycles.
  std::vector<std::string> operations;  // The slowest first.
};

/// For fused models, the memory and the steps are those of all, and the cycles and the time those of the slowest.
struct Report {
  std::string model;
  const simulator::Target* target;
  int64_t ioTiles;
  program::Cycles cycles;
  simulator::BatchTime time;
  bool fits;                       // Our own plan.
  std::vector<int64_t> tileBytes;  // One IPU after the other.
  int64_t codeBytes;               // Of the IPU with the most.
  std::vector<StepReport> steps;   // Without those that serve the host.
  std::vector<std::string> warnings;
  std::vector<FusedModelReport> fusedModels;  // Empty unless there are several.
  std::vector<IpuReport> ipus;
  std::vector<StageReport> stages;  // Empty unless it is a pipeline.

  std::optional<int64_t> batchSize;
  simulator::PoplarPeak poplar;
  std::optional<double> proportionThatFits;  // Of availableMemoryProportion, if the margin is not safe as it is.
  std::string memoryCure;                    // What would make it fit with Poplar. Empty if it does.
  std::vector<Loss> losses;                  // The largest first.
  Unchecked unchecked;
  simulator::Fitted fitted;

  /// The share of the fullest tile that is left under Poplar, or under our plan if that overflows by more.
  double margin() const;
  bool fitsWithPoplar() const { return margin() >= 0; }
  /// A batch whose size is unknown counts as one sample.
  double samplesPerSecond() const { return static_cast<double>(batchSize.value_or(1)) / time.total; }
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
