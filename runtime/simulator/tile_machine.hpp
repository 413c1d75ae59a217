#pragma once

#include <memory>
#include <set>
#include <span>

#include "runtime/simulator/cycle_model.hpp"

namespace poprt::simulator {

/// A read of bytes that do not carry this label.
struct UnwrittenError : Error {
  UnwrittenError(const std::string& message, Label label) : Error(message), label(label) {}
  Label label;
};

/// Runs tile programs in one memory for each tile, and counts the cycles of what it sees.
///
/// A vertex touches only its own tile. It is an error to touch memory past the tile's end, or to read bytes that do not
/// carry the expected label.
class TileMachine {
 public:
  /// `codeBytes` says for each IPU how much of each compute tile is taken. The rest is committed only when touched.
  TileMachine(const Chip& chip, std::vector<int64_t> codeBytes);

  /// The host's way in and out.
  void write(TileId tile, Buffer buffer, std::span<const std::byte> bytes);
  std::span<const std::byte> read(TileId tile, Buffer buffer, int64_t size) const;
  void write(const Pieces& array, std::span<const std::byte> bytes);
  std::vector<std::byte> read(const Pieces& array) const;

  Cycles run(const TileInstruction& instruction);

 private:
  void execute(const Sync& /*sync*/) {}
  void execute(const Exchange& exchange);
  void execute(const Compute& compute);
  void execute(const Vertex& vertex);
  void execute(const NativeCompute& compute);
  void execute(const PrepareLookup& setup) { preparedLookups_.insert(setup.id); }
  void execute(const Show& show) const { show.receive(read(show.source)); }
  // What these cost depends on what they find.
  Cycles execute(const Lookup& lookup);
  Cycles execute(const Repeat& repeat);

  /// The byte of the data at which a lookup's selectors point.
  int64_t startOf(const Lookup& lookup, const Lookup::ByTile& selectors) const;
  int64_t startOf(const Lookup& lookup, const Lookup::ByRow& selector) const;
  int64_t readIndex(const Lookup& lookup, const Lookup::Selector& selector) const;

  /// The position of the bytes in `data_` and `labels_`.
  int64_t locate(TileId tile, int64_t address, int64_t size) const;

  const Chip& chip_;
  std::vector<int64_t> codeBytes_;
  std::set<int64_t> preparedLookups_;
  std::shared_ptr<std::byte> data_;
  std::shared_ptr<Label> labels_;  // One for each byte.
};

}  // namespace poprt::simulator
