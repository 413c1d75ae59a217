#include "poprt/ipu/detail/layout.hpp"

#include <limits>

namespace poprt::ipu::detail {

Layout::Layout(const GraphState& graph, const simulator::Chip& chip) : graph_(graph.id) {
  std::vector<int64_t> used(chip.allTiles());
  std::vector<const Variable*> latest(chip.allTiles());
  for (const Variable& variable : graph.variables) {
    const TensorState& whole = Access::of(variable.whole);
    const auto label =
        static_cast<simulator::Label>(1 + variables_.size() % std::numeric_limits<simulator::Label>::max());
    names_[label] = names_.contains(label) ? "a variable" : whole.name;
    simulator::Pieces& pieces = variables_.emplace_back(simulator::Pieces{.label = label});
    for (auto part = variable.tiles.begin(); part->first < whole.type.count(); ++part) {
      const auto [begin, tile] = *part;
      if (tile == Variable::kUnmapped)
        fail("element {} of {} has no tile; see Graph::setTileMapping", begin, whole.name);
      if (std::exchange(latest[tile], &variable) != &variable)
        used[tile] = roundUp(used[tile], simulator::TileMapping::kWordBytes);
      const int64_t bytes = (std::next(part)->first - begin) * whole.type.elementSize();
      if (const int64_t needed = chip.target.baseBytes + used[tile] + bytes; needed > chip.target.tileBytes) {
        fail("Out of memory on tile {}: {} bytes needed up to {}, {} available", tile, needed, whole.name,
             chip.target.tileBytes);
      }
      pieces.append(tile, std::exchange(used[tile], used[tile] + bytes), bytes);
    }
  }
}

simulator::Pieces Layout::piecesOf(const Tensor& tensor) const {
  const TensorState& state = Access::of(tensor, graph_);
  if (state.variable >= variables_.size()) fail("{} was added after the Engine was made", state.name);
  const simulator::Pieces& variable = variables_[state.variable];
  const int64_t size = state.type.elementSize();
  simulator::Pieces pieces{.label = variable.label};
  for (const auto& [elements, before] : state.runs)
    pieces.append(variable, {elements.begin * size, elements.end * size});
  return pieces;
}

}  // namespace poprt::ipu::detail
