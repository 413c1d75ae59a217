// Estimates what Poplar, Graphcore's compiler, would need of a tile for the model of a plan. That is more than the plan
// needs, and it decides whether the model runs on a real chip:
//
// - Poplar plans each product alone. It takes the temporaries that make it fastest, up to availableMemoryProportion,
//   whether or not the live tensors leave room for them. Our planner looks at the room.
// - It keeps rearranged copies of operands, and has exchange code for each rearrangement.
// - Its tensors stay where they were computed, so the fullest tile holds more than the mean.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "runtime/simulator/memory_map.hpp"

namespace poprt::simulator {

/// Advice keeps this share of a tile free, since the estimate is no more exact than that.
constexpr double kSafeMargin = 0.05;

/// Bytes of the fullest tile, at the step where it is fullest.
struct PoplarPeak {
  double code = 0;
  double constants = 0;
  double activations = 0;
  double temporaries = 0;
  double imbalance = 0;  // The four above are of the mean tile.
  bool isIoTile = false;

  double total() const { return code + constants + activations + temporaries + imbalance; }
  /// The share of a tile that is left. Negative if it overflows.
  double margin(const Target& target) const { return 1 - total() / static_cast<double>(target.tileBytes); }
};

/// The first axis, if the options gave it or all inputs share it. Nothing for fused models.
std::optional<int64_t> batchSizeOf(const TilePlan& plan);

class PoplarMemory {
 public:
  PoplarMemory(const Chip& chip, const TilePlan& plan, const MemoryMap& memory);

  PoplarPeak peak() const { return peak({1, 1}); }

  /// The largest batch below `batchSize`, the plan's own, that would leave kSafeMargin. It takes all activations to
  /// grow with the batch.
  std::optional<int64_t> batchThatFits(int64_t batchSize) const;
  /// The same for availableMemoryProportion, in tenths.
  std::optional<double> proportionThatFits() const;
  /// Whether it would with all its tensors in half the bytes.
  bool fitsInHalf() const { return isSafeWith({.batchScale = 1, .byteScale = 0.5}); }

 private:
  /// The loops of a product, and the bytes that it keeps for an element of each of its matrices.
  struct Product {
    ProductSizes sizes;
    double leftBytes;
    double rightBytes;
    double resultBytes;
  };

  /// Bytes of the mean tile.
  struct StepNeeds {
    double code;
    double constants;
    double activations;
    double rearranged;  // The least temporaries: a copy of an operand, or a product's partial sums.
    std::optional<Product> product;
  };

  /// From the plan's own settings.
  struct Change {
    double batchScale = 1;
    double byteScale = 1;
    std::optional<double> proportion;
  };

  PoplarPeak peak(const Change& change) const;
  bool isSafeWith(const Change& change) const { return peak(change).margin(chip_.target) >= kSafeMargin; }
  double fastestTemporaries(const Product& product, double batchScale) const;

  const Chip& chip_;
  std::vector<StepNeeds> steps_;
  double ioTileBytes_ = 0;
};

}  // namespace poprt::simulator
