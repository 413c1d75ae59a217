// What the tile machine runs. The IPU works in lock step: all tiles synchronise, exchange data, then compute.
#pragma once

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "runtime/program/primitives.hpp"

namespace poprt::ipu {

using namespace program;  // NOLINT(google-build-using-namespace): a tile program is a program's expansion.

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
};

/// What a vertex computes. Many tiles share one.
struct Codelet {
  Primitive primitive;
  std::vector<TensorType> operands;
  TensorType result;  // Its elements may be wider or narrower floats than the primitive's own.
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

using TileInstruction = std::variant<Sync, Exchange, Compute>;

}  // namespace poprt::ipu
