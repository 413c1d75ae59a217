#pragma once

#include <vector>

#include "runtime/simulator/tile_program.hpp"

namespace poprt::simulator {

/// A flat array in equal chunks, each somewhere on a tile.
struct ChunkedArray {
  struct Place {
    TileId tile;
    Address address;
  };

  int64_t perTile;
  int64_t elementSize;
  std::vector<Place> chunks;
};

/// Turns regions of chunked arrays into messages, and joins equally spaced runs into one.
class ExchangeBuilder {
 public:
  ExchangeBuilder(int64_t tiles, Label source, Label destination, bool isRelayout = false);

  /// Gives each receiver a region of the array, densely from `to` on.
  void gather(const ChunkedArray& array, const View& region, std::vector<TileId> receivers, Address to);

  /// Sends `count` elements that lie densely at `from` to their places in the array, which are those of the region's
  /// elements from `begin` on.
  void scatter(ChunkedArray::Place from, const View& region, int64_t begin, int64_t count, const ChunkedArray& array);

  Exchange finish() && { return std::move(exchange_); }

 private:
  void add(const Message& message, TileId farEnd);

  Exchange exchange_;
  std::vector<int32_t> latest_;      // For each tile of a chunked array, its last message.
  std::vector<int32_t> soleGroups_;  // For each tile, the group of it alone.
};

}  // namespace poprt::simulator
