// A model as it would run on the tiles of one IPU or more. It holds regular splits and not a list for each tile, so it
// stays small.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/base/integers.hpp"
#include "runtime/program/program.hpp"

namespace poprt::program {

/// Which tiles hold a tensor between steps: its flat elements, cut into equal chunks, on consecutive tiles.
///
///   elements  0 .. 15 | 16 .. 31 | 32 .. 39
///   tile      firstTile     + 1        + 2     (wrapping round at the last compute tile)
struct TileMapping {
  int64_t firstTile = 0;
  int64_t perTile = 1;
  int64_t ipu = 0;

  int64_t chunks(const TensorType& type) const { return ceilDiv(type.count(), perTile); }

  /// What it takes on each of its tiles.
  int64_t bytes(const TensorType& type) const { return roundUp(perTile * type.elementSize(), kWordBytes); }

  static constexpr int64_t kWordBytes = 8;
  bool operator==(const TileMapping&) const = default;
};

/// How a step's loops are shared out. For each loop, a tile owns a range of `perTile`, and works through it
/// `perPass` at a time.
struct Split {
  Shape perTile;
  Shape perPass;
  /// A gather on one tile that leaves the table where it is, and fetches each row by a dynamic lookup.
  bool looksUp = false;
};

constexpr int64_t kMaxIpus = 64;
constexpr int64_t kMaxStages = 1024;
constexpr int64_t kMaxLookups = 256;  // Of one step.

struct Cycles {
  int64_t sync = 0;
  int64_t exchange = 0;
  int64_t compute = 0;

  int64_t total() const { return sync + exchange + compute; }
  Cycles& operator+=(const Cycles& other) {
    sync += other.sync;
    exchange += other.exchange;
    compute += other.compute;
    return *this;
  }
  bool operator==(const Cycles&) const = default;
};

/// Archives store these numbers.
enum class Purpose : uint8_t {
  kCompute,
  kHost,      // It only moves an input or an output, and counts as part of that transfer.
  kTransfer,  // It brings a tensor from another IPU, or from the pipeline's stage before.
  kCall,      // It copies a tensor into or out of an outlined block.
};

/// A step runs on the IPU of its result.
struct StepPlan {
  Split split;
  int64_t scratchOffset = 0;  // Where its temporaries are in each tile's arena.
  Purpose purpose = Purpose::kCompute;
  Cycles cycles;
  int64_t stage = 0;
  bool reusesCode = false;  // It is in an outlined block, whose first instance holds the code.

  bool servesHost() const { return purpose == Purpose::kHost; }
};

/// The fields of CompilerOptions that a plan's execution or cost depends on.
struct PlanOptions {
  bool halfPartials = true;
  bool use128BitConvUnitLoad = false;
  bool enableMultiStageReduce = true;
  bool enableFastReduce = false;
  int64_t batchesPerStep = 1;
  int64_t numIOTiles = 0;
  bool enablePrefetchDatastreams = true;
  int64_t streamBufferingDepth = 1;
  bool groupHostSync = false;
  bool rearrangeStreamsOnHost = false;
  bool rearrangeAnchorsOnHost = true;
  int64_t numIpus = 1;
  bool enablePipelining = false;
  bool equalStepsShareCode = true;
  float availableMemoryProportion = 0.6F;
  bool float8Activations = false;
  int64_t batchSize = 0;  // As the user chose it, or the rows of a pack. 0 if the model itself fixes it.

  /// Other values for the simulator's fitted constants, by name. They are for reports alone, and are never stored.
  std::map<std::string, double> refitted;
};

struct TilePlan {
  std::string target;
  PlanOptions options;

  /// Its arena is the start of each tile's memory, and an offset is the same on all of a tensor's tiles. Its constants
  /// are in their plain layout, however the archive stores them.
  Program program;
  std::vector<TileMapping> mappings;  // For each tensor.
  std::vector<StepPlan> steps;        // For each step.
  std::vector<TensorIndex> owners;    // For each tensor, the one whose memory it is: itself, unless it is a reshape.

  /// How many steps have run when each input arrives, and when each output leaves.
  std::vector<int64_t> inputTimes;
  std::vector<int64_t> outputTimes;

  uint32_t cycleModel = 0;  // The revision of the simulator's prices by which the steps' cycles were counted.

  /// Adds the plan of another model, before offsets and splits are decided.
  void append(TilePlan other);

  int64_t ipuOf(std::size_t step) const { return mappings[program.steps[step].result].ipu; }

  int64_t stageCount(std::size_t model) const;

  /// One batch of a model, without host transfers, along the slowest path through its branches. `counts` may choose
  /// among the steps.
  Cycles cycles(std::size_t model = 0, const std::function<bool(std::size_t step)>& counts = {}) const;
};

/// Checks that the parts of a plan agree. Whether they make a correct program is for the tile machine to find.
void verify(const TilePlan& plan);

}  // namespace poprt::program
