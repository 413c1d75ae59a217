#pragma once

#include <vector>

#include "runtime/ipu/tile_program.hpp"

namespace poprt::sim {

/// A flat array in equal chunks, each somewhere on a tile.
struct Spread {
  struct Place {
    TileId tile;
    Address address;
  };

  int64_t perTile;
  int64_t elementSize;
  std::vector<Place> chunks;
};

/// Turns regions of spread arrays into messages, and joins equally spaced runs into one.
class ExchangeBuilder {
 public:
  ExchangeBuilder(int64_t tiles, Label source, Label destination);

  /// Gives each receiver a region of the array, densely from `to` on.
  void gather(const Spread& array, const View& region, std::vector<TileId> receivers, Address to);

  /// Sends `count` elements that lie densely at `from` to their places in the array, which are those of the region's
  /// elements from `begin` on.
  void scatter(Spread::Place from, const View& region, int64_t begin, int64_t count, const Spread& array);

  Exchange finish() && { return std::move(exchange_); }

 private:
  void add(const Message& message, TileId farEnd);

  Exchange exchange_;
  std::vector<int32_t> latest_;      // For each tile of a spread array, its last message.
  std::vector<int32_t> soleGroups_;  // For each tile, the group of it alone.
};

}  // namespace poprt::sim
