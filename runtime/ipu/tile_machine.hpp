#pragma once

#include <memory>
#include <span>

#include "runtime/ipu/cycle_model.hpp"

namespace poprt::ipu {

/// Runs tile programs in one memory for each tile, and counts the cycles of what it sees.
///
/// A vertex touches only its own tile. It is an error to touch memory past the tile's end, or to read bytes that do not
/// carry the expected label.
class TileMachine {
 public:
  /// `codeBytes` of each tile are taken. The rest is committed only when touched.
  TileMachine(const Chip& chip, int64_t codeBytes);

  /// The host's way in and out.
  void write(TileId tile, Buffer buffer, std::span<const std::byte> bytes);
  std::span<const std::byte> read(TileId tile, Buffer buffer, int64_t size) const;

  Cycles run(const TileInstruction& instruction);

 private:
  void execute(const Sync& /*sync*/) {}
  void execute(const Exchange& exchange);
  void execute(const Compute& compute);
  void execute(const Vertex& vertex);

  /// The position of the bytes in `data_` and `labels_`.
  int64_t locate(TileId tile, int64_t address, int64_t size) const;

  const Chip& chip_;
  int64_t usableBytes_;
  std::shared_ptr<std::byte> data_;
  std::shared_ptr<Label> labels_;  // One for each byte.
};

}  // namespace poprt::ipu
