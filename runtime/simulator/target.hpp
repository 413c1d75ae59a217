// Every figure about the chips, each with its source. docs/ipu.md lists the sources that the tags name.
//
// "Estimate" is Graphcore's own cost model and not a measurement. ASSUMED marks the figures for which we found
// nothing. Those that were chosen to match whole models are apart, in fitted.hpp.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/program/expression.hpp"

namespace poprt::simulator {

/// The matrix unit (AMP) for one pair of operand and partial types. [poplibs]
struct MatrixUnit {
  int64_t inputChannels;  // Of one load of weights.
  int64_t outputChannels;
  int64_t cyclesPerRow;

  /// Whether it writes channels in other groups than it reads, so that the next product must copy them first.
  bool regroups() const { return inputChannels != outputChannels; }
};

/// Tile cycles for each element, with all workers busy.
struct Rate {
  double half;
  double single;

  double of(bool inHalf) const { return inHalf ? half : single; }
};

struct Target {
  std::string_view name;
  int64_t version;
  double clockHz;             // [PopRT]
  double hostBytesPerSecond;  // C600: derived from [PopRT]. GC200: [examples], through an IPU-Machine.

  // Each way, over all of a chip's links. C600: [ByteMLPerf]. GC200: its published 320 GB/s in all. ASSUMED: one
  // transfer can use them all.
  double linkBytesPerSecond;
  bool hasFloat8 = false;

  // The two Mk2 chips agree in all that follows.

  int64_t tiles = 1472;                     // [ByteMLPerf]
  int64_t workers = 6;                      // [ipu-stack]
  int64_t tileBytes = int64_t{624} * 1024;  // [ipu-stack]

  // The matrix unit.
  MatrixUnit floatUnit{8, 16, 8};
  MatrixUnit halfUnit{16, 16, 4};
  MatrixUnit halfUnitWithFloatPartials{16, 8, 4};
  MatrixUnit float8Unit{32, 16, 4};          // Its partials are always float16.
  int64_t weightLoadCycles = 64;             // [poplibs]; half as many with 128-bit loads.
  int64_t channelGroupCycles = 25 + 6 * 19;  // For each load of weights. Estimate, [poplibs].
  int64_t matrixVertexCycles = 127;          // With the two above, the 330 that [tessellate] measured.
  int64_t outputRunCycles = 20;  // Of a worker, for each run of outputs under a window. Estimate, [poplibs].

  // The vector unit.
  int64_t vertexCycles = 175;          // Launch and worker set-up. Estimate, [poplibs].
  double copyBytesPerCycle = 8;        // [ipu-stack]
  Rate multiplyAdd{0.5, 1};            // Without the matrix unit. ASSUMED: half the peak of [ByteMLPerf].
  Rate softmax{3.1, 8};                // Half: measured, [ipu-stack]. Single: its five passes at the rates of rateOf.
  double nonStableSoftmaxShare = 0.6;  // ASSUMED: it needs three of those five.
  int64_t layerNormPasses = 5;         // Sum, centre, squares, scale and bias, each priced as an addition.
  int64_t rowComputeSets = 7;          // Of a softmax: measured, [ipu-stack]. ASSUMED of a layer norm too.
  double reduceCyclesPerByte = 3.0 / 16;  // Estimate, [poplibs].
  double fastReduceCyclesPerByte = 1.0 / 16;
  int64_t twoStageReduceDepth = 16;  // [poplibs]
  int64_t threeStageReduceDepth = 125;
  Rate rateOf(program::Opcode opcode) const;

  // Exchange.
  int64_t syncCycles = 150;        // The most that [JDL] leaves room for.
  int64_t exchangeWordBytes = 4;   // One a cycle each way; two neighbours that hear one sender take two. [ipu-stack]
  int64_t stridedCopyCycles = 21;  // For each run or element that lies across words. Measured, [ipu-stack].

  int64_t lookupSetupCycles = 1500;  // [JDL]

  // Between chips.
  int64_t linkSyncCycles = 600;        // Poplar's constant for a global sync, as [ipu-stack] quotes it.
  double linkLatencySeconds = 0.5e-6;  // ASSUMED to be as on Mk1.

  // Memory besides tensors.
  int64_t baseBytes = 3168 + 700 + 290;  // Stacks, control and host exchange. Mk1 figures from [TensorFlow].
  int64_t exchangeCodeBytes = 110;       // For each operand; a matmul's three come to 160-500 in [ipu-stack].
  int64_t partialCodeBytes = 8;          // For each sender of partial results. ASSUMED
  int64_t stepBytes = 64;                // A step's control code and vertex state. ASSUMED
  int64_t vertexCodeBytes = 2048;        // For each kind of primitive. ASSUMED
  double fullestTileOverMean = 1.1;      // Under Poplar. Measured as 1.08 and 1.11, [ipu-stack].

  double hostCopyBytesPerSecond = 10e9;  // ASSUMED
};

/// "ipu21", which the empty name also means, or "ipu2".
const Target& targetNamed(std::string_view name);

}  // namespace poprt::simulator
