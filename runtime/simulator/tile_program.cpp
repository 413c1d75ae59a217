#include "runtime/simulator/tile_program.hpp"

#include <algorithm>

namespace poprt::simulator {

void Pieces::append(TileId tile, int64_t address, int64_t size) {
  if (size == 0) return;
  if (!list.empty() && list.back().tile == tile && list.back().address + list.back().bytes.size() == address) {
    list.back().bytes.end += size;
  } else {
    list.push_back({{bytes(), bytes() + size}, tile, static_cast<Address>(address)});
  }
}

void Pieces::append(const Pieces& other, Range bytes) {
  auto piece = std::ranges::upper_bound(other.list, bytes.begin, {}, [](const Piece& each) { return each.bytes.end; });
  for (; piece != other.list.end() && piece->bytes.begin < bytes.end; ++piece) {
    const int64_t begin = std::max(bytes.begin, piece->bytes.begin);
    append(piece->tile, piece->address + begin - piece->bytes.begin, std::min(bytes.end, piece->bytes.end) - begin);
  }
}

Pieces Pieces::slice(Range bytes) const {
  Pieces part{.label = label};
  part.append(*this, bytes);
  return part;
}

}  // namespace poprt::simulator
