// What the tile machine runs. The IPU works in lock step: all tiles synchronise, exchange data, then compute.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "runtime/program/primitives.hpp"

namespace poprt::simulator {

using namespace program;  // NOLINT(google-build-using-namespace): a tile program is a program's expansion.

/// The tiles of each further IPU follow those of the one before.
using TileId = int32_t;
using Address = int32_t;

/// Says which buffer some bytes belong to. Each write leaves its label on the memory, and each read states the label
/// that it expects. So data that never arrived, or that another buffer overwrote, is noticed. 0 is unwritten memory.
using Label = uint16_t;

struct Sync {};

/// Equally spaced runs of bytes from one tile, which all tiles of a group receive at the same address.
struct Message {
  TileId sender;
  int32_t group;
  Address from;
  Address to;
  int32_t runBytes;
  int32_t runs = 1;
  int32_t fromStride = 0;
  int32_t toStride = 0;
};

struct Exchange {
  Label source;
  Label destination;
  std::vector<std::vector<TileId>> groups;  // Each in ascending order.
  std::vector<Message> messages;
  bool isRelayout = false;  // It serves our plan's even mappings, and Poplar needs only Fitted::relayoutShare of it.
};

/// The matrices of a product whose rows are not whole words. Poplar regroups those one element at a time. This depends
/// on the whole tensors, so a tile's part of them cannot show it.
struct RaggedRows {
  bool left = false;
  bool result = false;
};

/// What a vertex computes. Many tiles share one.
struct Codelet {
  Primitive primitive;
  std::vector<TensorType> operands;
  TensorType result;  // Its elements may be wider or narrower floats than the primitive's own.
  RaggedRows ragged;
};

struct Buffer {
  Address address;
  Label label;
};

struct Vertex {
  TileId tile;
  std::shared_ptr<const Codelet> codelet;
  std::vector<Buffer> operands;
  Buffer result;
};

/// At most one vertex for each tile.
struct Compute {
  std::vector<Vertex> vertices;
};

/// A flat array, in pieces that may lie on any tiles.
struct Pieces {
  struct Piece {
    Range bytes;  // Of the array.
    TileId tile;
    Address address;
  };
  std::vector<Piece> list;  // In order, with no gaps.
  Label label = 0;

  int64_t bytes() const { return list.empty() ? 0 : list.back().bytes.end; }
  void append(TileId tile, int64_t address, int64_t size);
  void append(const Pieces& other, Range bytes);
  Pieces slice(Range bytes) const;
};

/// A vertex whose code is a user's. It gets dense copies of its operands, and what it leaves in the outputs is kept.
struct NativeVertex {
  using Operands = std::vector<std::vector<std::byte>>;
  TileId tile;
  std::vector<Pieces> inputs;
  std::vector<Pieces> outputs;
  std::function<void(const Operands& inputs, Operands& outputs)> body;
  int64_t cycles;
};

/// The vertices of a tile take turns, and none sees what another writes.
struct NativeCompute {
  std::vector<NativeVertex> vertices;
};

/// JIT Dynamic Lookup: an exchange whose senders and offset are patched in when it runs. One sync tells all tiles the
/// selectors, and after a second the tiles that hold the slice send it, one after the other.
struct Lookup {
  struct Selector {
    Buffer buffer;
    DataType type;
  };
  /// A tile, and a position among the elements that it holds.
  struct ByTile {
    Selector tile;
    Selector element;
    int64_t elementSize;
  };
  /// An index among rows as long as the result, which may count from the end.
  struct ByRow {
    Selector index;
  };

  int64_t id;  // Its PrepareLookup must have run.
  std::shared_ptr<const Pieces> data;
  std::variant<ByTile, ByRow> selectors;
  Pieces result;  // Not empty, and all on the tile that holds the selectors.
};

/// Compiles the exchange that a Lookup patches.
struct PrepareLookup {
  int64_t id;
};

/// Shows the host an array. Like all host transfers, it is not among the chip's cycles.
struct Show {
  Pieces source;
  std::function<void(std::span<const std::byte>)> receive;
};

struct Repeat;
using TileInstruction = std::variant<Sync, Exchange, Compute, NativeCompute, Lookup, PrepareLookup, Show, Repeat>;
using TileProgram = std::vector<TileInstruction>;

struct Repeat {
  int64_t count;
  std::shared_ptr<const TileProgram> body;
};

}  // namespace poprt::simulator
