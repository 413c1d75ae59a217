// What each tile instruction costs. In all of them, the slowest tile sets the pace.
#pragma once

#include "runtime/program/tile_plan.hpp"
#include "runtime/program/tiling.hpp"
#include "runtime/simulator/fitted.hpp"
#include "runtime/simulator/target.hpp"
#include "runtime/simulator/tile_program.hpp"

namespace poprt::simulator {

/// Raise this with any change to a price, so that the plans in older archives are counted again on loading.
constexpr uint32_t kCycleModel = 2;

/// A target, and how it is used. With several IPUs, it stands for them all.
struct Chip {
  Chip(const Target& target, const PlanOptions& options);
  explicit Chip(const TilePlan& plan) : Chip(targetNamed(plan.target), plan.options) {}

  static void check(const Target& target, int64_t ioTiles);

  /// The first tiles compute, and the rest are I/O tiles.
  int64_t computeTiles() const { return target.tiles - options.numIOTiles; }

  int64_t allTiles() const { return options.numIpus * target.tiles; }
  bool isIoTile(int64_t tile) const { return tile % target.tiles >= computeTiles(); }
  int64_t ipuOf(int64_t tile) const { return tile / target.tiles; }
  TileId firstTileOf(int64_t ipu) const { return static_cast<TileId>(ipu * target.tiles); }

  /// From the code of each IPU's compute tiles. An I/O tile computes nothing, and so holds none of it.
  int64_t codeBytesOf(int64_t tile, std::span<const int64_t> ofEachIpu) const {
    return isIoTile(tile) ? target.baseBytes : ofEachIpu[ipuOf(tile)];
  }

  /// For the busiest IPU's bytes.
  double linkCycles(double bytes) const {
    return (target.linkLatencySeconds + bytes / target.linkBytesPerSecond) * target.clockHz;
  }
  /// For the busiest tile's words.
  double exchangeCycles(double words, bool isRelayout = false) const {
    return (fitted.exchangeSetupCycles + words / fitted.exchangeEfficiency) * (isRelayout ? fitted.relayoutShare : 1);
  }

  double reduceCyclesPerByte() const {
    return options.enableFastReduce ? target.fastReduceCyclesPerByte : target.reduceCyclesPerByte;
  }

  const Target& target;
  PlanOptions options;
  Fitted fitted;
};

/// Null unless the primitive is a product.
const MatrixUnit* matrixUnitOf(const Target& target, const Primitive& primitive, OperandTypes operands);

Shape extentsOf(const TilingRule& rule);

RaggedRows raggedRowsOf(const Chip& chip, const Primitive& primitive, OperandTypes operands);

/// A product's loops, or a tile's part of them, as `matrices` times [rows, depth] x [depth, columns].
struct ProductSizes {
  ProductSizes(const TilingRule& rule, Dimensions sizes);

  int64_t matrices = 1;
  int64_t rows = 1;
  int64_t runLength = 1;  // The rows that are neighbours in memory.
  int64_t depth = 1;
  int64_t columns = 1;
};

/// The cycles of one tile's part of a primitive, as a function of the sizes of its loops.
class VertexModel {
 public:
  VertexModel(const Chip& chip, const Primitive& primitive, OperandTypes operands, const TilingRule& rule,
              RaggedRows ragged);

  double cycles(Dimensions sizes) const;

  /// A loop is best cut at multiples of this.
  int64_t grain(int loop) const;

 private:
  double productCycles(Dimensions sizes) const;
  double layoutCycles(Dimensions sizes) const;

  const Chip& chip_;
  const TilingRule& rule_;
  RaggedRows ragged_;

  bool inHalf_;
  const MatrixUnit* unit_;                 // Null unless it is a product.
  std::array<int64_t, 3> elementSizes_{};  // Of its two operands and its result.
  bool widensWeights_ = false;
  int64_t taps_ = 1;
  double setupCycles_;
  double cyclesPerIteration_ = 0;
  int unpricedLoop_ = Access::kWhole;  // A loop whose size makes no work.
};

/// A Lookup is priced within one IPU: only running it shows whether its senders are on another.
Cycles cyclesOf(const Chip& chip, const TileInstruction& instruction);

/// Two syncs, and a cycle for each word.
Cycles lookupCycles(const Chip& chip, int64_t bytes);
/// The cycles of an exchange of which these bytes cross the busiest IPU's links.
Cycles withLinks(const Chip& chip, Cycles onChip, int64_t bytes);

}  // namespace poprt::simulator
