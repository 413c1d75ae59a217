#include "poprt/compiler/ipu/tile_arena.hpp"

#include <algorithm>

#include "poprt/compiler/ipu/tile_schedule.hpp"
#include "runtime/program/arena.hpp"
#include "runtime/simulator/memory_map.hpp"

namespace poprt::compiler::ipu {
namespace {

class Placer {
 public:
  Placer(const simulator::Chip& chip, TilePlan& plan, bool inPlace)
      : chip_(chip),
        plan_(plan),
        tensors_(plan.program.tensors),
        lifetimes_(simulator::lifetimesOf(plan)),
        inPlace_(inPlace),
        ipus_(chip.options.numIpus) {}

  std::vector<FreeSpace> place() {
    const std::size_t steps = plan_.steps.size();
    std::vector<std::vector<TensorIndex>> born(steps + 1);
    std::vector<std::vector<TensorIndex>> dying(steps + 1);
    for (TensorIndex tensor = 0; tensor < tensors_.size(); ++tensor) {
      const auto [first, last] = lifetimes_[tensor];
      if (last < first || tensors_[tensor].type.count() == 0 || pin(tensor)) continue;
      born[first].push_back(tensor);
      dying[last].push_back(tensor);
    }

    std::vector<FreeSpace> free;
    for (std::size_t time = 0; time <= steps; ++time) {
      for (const TensorIndex tensor : born[time]) {
        const std::optional<TensorIndex> replaced =
            inPlace_ && time < steps ? operandToOverwrite(time, tensor, dying[time]) : std::nullopt;
        tensors_[tensor].offset = replaced ? tensors_[*replaced].offset : ipuOf(tensor).arena.allocate(bytesOf(tensor));
        if (replaced) std::erase(dying[time], *replaced);
      }
      const ArenaPlanner& arena = ipus_[time < steps ? plan_.ipuOf(time) : 0].arena;
      const auto [offset, size] = arena.largestGap();
      free.push_back({{offset, offset + size}, arena.top()});
      for (const TensorIndex tensor : dying[time])
        ipuOf(tensor).arena.release(tensors_[tensor].offset, bytesOf(tensor));
    }
    for (TensorIndex tensor = 0; tensor < tensors_.size(); ++tensor)
      tensors_[tensor].offset = tensors_[plan_.owners[tensor]].offset;
    for (const Ipu& ipu : ipus_) plan_.program.arenaBytes = std::max(plan_.program.arenaBytes, ipu.arena.peak());
    return free;
  }

 private:
  struct Shelf {
    int64_t offset;
    int64_t end = 0;  // The tiles from this one on are free.
  };
  struct Ipu {
    ArenaPlanner arena{TileMapping::kWordBytes};
    int64_t ioBytes = 0;
    std::vector<Shelf> shelves;
  };

  Ipu& ipuOf(TensorIndex tensor) { return ipus_[plan_.mappings[tensor].ipu]; }
  int64_t bytesOf(TensorIndex tensor) const { return plan_.mappings[tensor].bytes(tensors_[tensor].type); }

  /// Places the tensors that keep their memory for good: those on I/O tiles, which are filled while others compute, and
  /// small ones that were moved off the first tiles, which can share an offset as long as they share no tile.
  bool pin(TensorIndex tensor) {
    const TileMapping& mapping = plan_.mappings[tensor];
    auto& [arena, ioBytes, shelves] = ipuOf(tensor);
    if (mapping.firstTile >= chip_.computeTiles()) {
      tensors_[tensor].offset = std::exchange(ioBytes, ioBytes + bytesOf(tensor));
      return true;
    }
    const int64_t end = mapping.firstTile + mapping.chunks(tensors_[tensor].type);
    if (mapping.firstTile == 0 || mapping.perTile != kMappingGrain || end > chip_.computeTiles()) return false;
    auto shelf =
        std::ranges::find_if(shelves, [&](const Shelf& candidate) { return candidate.end <= mapping.firstTile; });
    if (shelf == shelves.end()) shelf = shelves.insert(shelf, {arena.allocate(kMappingGrain * sizeof(double))});
    shelf->end = end;
    tensors_[tensor].offset = shelf->offset;
    return true;
  }

  /// An elementwise result can replace an operand that is laid out as it is, and that nothing reads again.
  std::optional<TensorIndex> operandToOverwrite(std::size_t time, TensorIndex tensor,
                                                const std::vector<TensorIndex>& dying) const {
    const Step& step = plan_.program.steps[time];
    if (step.result != tensor || !std::holds_alternative<Elementwise>(step.primitive)) return std::nullopt;
    const TensorType& result = tensors_[tensor].type;
    for (const TensorIndex operand : step.operands) {
      const TensorIndex owner = plan_.owners[operand];
      const TensorType& type = tensors_[owner].type;
      if (type.count() == result.count() && type.elementSize() == result.elementSize() &&
          plan_.mappings[owner] == plan_.mappings[tensor] && std::ranges::count(dying, owner) > 0) {
        return owner;
      }
    }
    return std::nullopt;
  }

  const simulator::Chip& chip_;
  TilePlan& plan_;
  std::vector<Tensor>& tensors_;
  std::vector<simulator::Lifetime> lifetimes_;
  bool inPlace_;
  std::vector<Ipu> ipus_;
};

}  // namespace

std::vector<FreeSpace> placeInTileArena(const simulator::Chip& chip, TilePlan& plan, bool inPlace) {
  return Placer(chip, plan, inPlace).place();
}

}  // namespace poprt::compiler::ipu
