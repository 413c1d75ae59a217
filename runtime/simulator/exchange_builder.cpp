#include "runtime/simulator/exchange_builder.hpp"

#include <algorithm>
#include <utility>

namespace poprt::simulator {
namespace {

/// Calls `visit(place, bytesBefore, bytes)` for each run of a region's elements that is contiguous on one tile.
void forEachRun(const ChunkedArray& array, const View& region, int64_t begin, int64_t count, const auto& visit) {
  if (count == 0) return;
  View view = region.coalesced();
  const int64_t runLength = view.strides.back() == 1 ? view.shape.back() : 1;
  const int64_t axes = std::ssize(view.shape) - (view.strides.back() == 1 ? 1 : 0);

  Shape coordinates(axes);
  int64_t start = view.offset.number();
  for (int64_t axis = axes - 1, rest = begin / runLength; axis >= 0; rest /= view.shape[axis--]) {
    coordinates[axis] = rest % view.shape[axis];
    start += coordinates[axis] * view.strides[axis];
  }
  for (int64_t done = 0, skipped = begin % runLength; done < count; skipped = 0) {
    const int64_t end = start + std::min(runLength, skipped + count - done);
    for (int64_t position = start + skipped; position < end;) {
      const ChunkedArray::Place& chunk = array.chunks[position / array.perTile];
      const int64_t within = position % array.perTile;
      const int64_t length = std::min(end - position, array.perTile - within);
      visit(ChunkedArray::Place{chunk.tile, static_cast<Address>(chunk.address + within * array.elementSize)},
            static_cast<int32_t>(done * array.elementSize), static_cast<int32_t>(length * array.elementSize));
      position += length;
      done += length;
    }
    for (int64_t axis = axes - 1; axis >= 0; --axis) {
      start += view.strides[axis];
      if (++coordinates[axis] < view.shape[axis]) break;
      start -= view.strides[axis] * std::exchange(coordinates[axis], 0);
    }
  }
}

}  // namespace

ExchangeBuilder::ExchangeBuilder(int64_t tiles, Label source, Label destination, bool isRelayout)
    : exchange_{.source = source, .destination = destination, .isRelayout = isRelayout},
      latest_(tiles, -1),
      soleGroups_(tiles, -1) {}

void ExchangeBuilder::gather(const ChunkedArray& array, const View& region, std::vector<TileId> receivers, Address to) {
  const auto group = static_cast<int32_t>(exchange_.groups.size());
  exchange_.groups.push_back(std::move(receivers));
  forEachRun(array, region, 0, product(region.shape), [&](ChunkedArray::Place place, int32_t before, int32_t bytes) {
    add({place.tile, group, place.address, to + before, bytes}, place.tile);
  });
}

void ExchangeBuilder::scatter(ChunkedArray::Place from, const View& region, int64_t begin, int64_t count,
                              const ChunkedArray& array) {
  forEachRun(array, region, begin, count, [&](ChunkedArray::Place place, int32_t before, int32_t bytes) {
    int32_t& group = soleGroups_[place.tile];
    if (group < 0) {
      group = static_cast<int32_t>(exchange_.groups.size());
      exchange_.groups.push_back({place.tile});
    }
    add({from.tile, group, from.address + before, place.address, bytes}, place.tile);
  });
}

void ExchangeBuilder::add(const Message& message, TileId farEnd) {
  if (latest_[farEnd] >= 0) {
    Message& last = exchange_.messages[latest_[farEnd]];
    if (last.sender == message.sender && last.group == message.group && last.runBytes == message.runBytes) {
      if (last.runs == 1) {
        last.fromStride = message.from - last.from;
        last.toStride = message.to - last.to;
      }
      if (message.from == last.from + last.runs * last.fromStride &&
          message.to == last.to + last.runs * last.toStride) {
        ++last.runs;
        return;
      }
    }
  }
  latest_[farEnd] = static_cast<int32_t>(exchange_.messages.size());
  exchange_.messages.push_back(message);
}

}  // namespace poprt::simulator
