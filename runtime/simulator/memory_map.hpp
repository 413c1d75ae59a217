// Where everything is in each tile's memory:
//
//   | arena: activations and temporaries, by liveness | this tile's chunks of the constants | code and stacks |
#pragma once

#include <string>
#include <vector>

#include "runtime/simulator/cycle_model.hpp"

namespace poprt::simulator {

/// The steps during which a tensor's memory is in use, both included.
struct Lifetime {
  int64_t first = INT64_MAX;
  int64_t last = -1;
};

/// Empty for constants and for reshapes, whose owners stand for them.
std::vector<Lifetime> lifetimesOf(const TilePlan& plan);

TileId tileOf(const Chip& chip, const TileMapping& mapping, int64_t chunk);

/// What each tile holds of the constants.
std::vector<int64_t> constantBytesOf(const Chip& chip, const TilePlan& plan);

class MemoryMap {
 public:
  MemoryMap(const Chip& chip, const TilePlan& plan);

  /// Where a chunk of a tensor starts on its tile.
  int64_t addressOf(TensorIndex tensor, int64_t chunk) const;

  /// All that each tile needs.
  const std::vector<int64_t>& tileBytes() const { return tileBytes_; }
  /// For each IPU, what code and stacks take of each compute tile.
  const std::vector<int64_t>& codeBytes() const { return codeBytes_; }
  TileId fullestTile() const;
  bool fits() const { return tileBytes_[fullestTile()] <= chip_.target.tileBytes; }
  /// Expanding a plan takes time in step with its size, so one that is allowed to overflow may not do so without bound.
  bool isWithinLimit() const { return tileBytes_[fullestTile()] <= kMaxIpus * chip_.target.tileBytes; }

  /// What is in use during a step, over all tiles of its IPU.
  struct Usage {
    int64_t constants = 0;
    int64_t activations = 0;
    int64_t temporaries = 0;
  };
  const std::vector<Usage>& usageByStep() const { return usage_; }

  /// In the words that the real compiler uses, with the largest tensors on the fullest tile.
  std::string describeOverflow() const;

 private:
  void addSteps();
  void addActivations();
  void addConstants();
  void reach(int64_t tile, int64_t end) { tileBytes_[tile] = std::max(tileBytes_[tile], end); }

  const Chip& chip_;
  const TilePlan& plan_;
  std::vector<int64_t> tileBytes_;
  std::vector<int64_t> codeBytes_;
  std::vector<std::vector<int64_t>> constantAddresses_;  // For each tensor and chunk.
  std::vector<Usage> usage_;
};

}  // namespace poprt::simulator
