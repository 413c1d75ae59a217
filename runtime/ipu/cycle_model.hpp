// What each tile instruction costs. In all of them, the slowest tile sets the pace.
#pragma once

#include "runtime/ipu/target.hpp"
#include "runtime/ipu/tile_program.hpp"
#include "runtime/program/tile_plan.hpp"
#include "runtime/program/tiling.hpp"

namespace poprt::ipu {

/// A target, and how it is used.
struct Chip {
  Chip(const Target& target, const PlanOptions& options);
  explicit Chip(const TilePlan& plan) : Chip(targetNamed(plan.target), plan.options) {}

  static void check(const Target& target, int64_t ioTiles);

  /// The first tiles compute, and the rest are I/O tiles.
  int64_t computeTiles() const { return target.tiles - options.numIOTiles; }

  /// For the busiest tile's words.
  double exchangeCycles(double words) const {
    return static_cast<double>(target.exchangeSetupCycles) + words / target.exchangeEfficiency;
  }

  double reduceCyclesPerByte() const {
    return options.enableFastReduce ? target.fastReduceCyclesPerByte : target.reduceCyclesPerByte;
  }

  const Target& target;
  PlanOptions options;
};

/// The cycles of one tile's part of a primitive, as a function of the sizes of its loops.
class VertexModel {
 public:
  VertexModel(const Chip& chip, const Primitive& primitive, OperandTypes operands, const TilingRule& rule);

  double cycles(Dimensions sizes) const;

  /// A loop is best cut at multiples of this.
  int64_t grain(int loop) const;

 private:
  double productCycles(Dimensions sizes) const;

  const Chip& chip_;
  const TilingRule& rule_;

  bool inHalf_;
  const MatrixUnit* unit_ = nullptr;       // Null unless it is a product.
  std::array<int64_t, 3> elementSizes_{};  // Of its two operands and its result.
  bool widensWeights_ = false;
  int64_t taps_ = 1;
  double setupCycles_;
  double cyclesPerIteration_ = 0;
  int unpricedLoop_ = Access::kWhole;  // A loop whose size makes no work.
};

Cycles cyclesOf(const Chip& chip, const TileInstruction& instruction);

}  // namespace poprt::ipu
