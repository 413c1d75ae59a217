#include "poprt/compiler/ipu/sharding.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "poprt/compiler/ipu/dependencies.hpp"
#include "poprt/compiler/ipu/tile_schedule.hpp"

namespace poprt::compiler::ipu {

namespace {

/// For a predicate that holds from some number on, and at `most`.
int64_t leastThatHolds(int64_t most, const auto& holds) {
  int64_t least = 0;
  while (least < most) {
    const int64_t middle = std::midpoint(least, most);
    if (holds(middle)) {
      most = middle;
    } else {
      least = middle + 1;
    }
  }
  return most;
}

}  // namespace

Graph settlePlacements(Graph graph) {
  const std::vector<std::vector<Value>> predecessors = predecessorsOf(graph);
  std::vector<Value> order = primitivesOf(graph);
  const auto placement = [&](Value value) -> std::optional<Placement>& {
    return graph.nodes[indexOf(value)].placement;
  };

  // A node follows its latest operand if it has no placement, or if a fusion has put it ahead of that operand.
  for (const Value value : order) {
    for (const Value other : predecessors[indexOf(value)]) {
      if (placement(other) && (!placement(value) || placement(other)->stage > placement(value)->stage))
        placement(value) = placement(other);
    }
  }
  // What is left follows from inputs and weights alone, and goes to its earliest user.
  std::vector<std::optional<Placement>> earliestUse(graph.nodes.size());
  std::map<int64_t, int64_t> stages;
  for (const Value value : order | std::views::reverse) {
    const Placement own = placement(value).value_or(earliestUse[indexOf(value)].value_or(Placement()));
    placement(value) = own;
    stages[own.stage];
    for (const Value other : predecessors[indexOf(value)]) {
      if (auto& use = earliestUse[indexOf(other)]; !use || own.stage <= use->stage) use = own;
    }
  }

  for (int64_t number = 0; auto& [stage, renumbered] : stages) renumbered = number++;
  for (const Value value : order) placement(value)->stage = stages.at(placement(value)->stage);
  std::ranges::stable_sort(order, {}, [&](Value value) { return placement(value)->stage; });
  return reordered(std::move(graph), order);
}

Partitioner::Partitioner(const Graph& graph, const simulator::Chip& chip)
    : graph_(graph),
      chip_(chip),
      steps_(primitivesOf(graph)),
      crossingBytes_(liveSizesOf(graph, &TensorType::bytes).before),
      liveTileBytes_(
          liveSizesOf(graph, [&](const TensorType& type) { return usualMapping(chip, type).bytes(type); }).during) {
  std::erase_if(steps_, [&](Value value) { return isAlias(graph, graph[value]); });
}

void Partitioner::setCycles(std::span<const int64_t> cycles) {
  cyclesBefore_ = {0};
  std::partial_sum(cycles.begin(), cycles.end(), std::back_inserter(cyclesBefore_));
}

int64_t Partitioner::cyclesToReceive(std::size_t step) const {
  return step == 0 || step == steps_.size()
             ? 0
             : simulator::withLinks(chip_, {}, crossingBytes_[indexOf(steps_[step])]).total();
}

/// Each IPU in turn takes all that the limits allow, or stops earlier where less has to cross to the next.
std::optional<Partitioner::Starts> Partitioner::fill(int64_t ipus, int64_t tileBytes,
                                                     std::optional<int64_t> cycles) const {
  const auto progressAt = [&](std::size_t step) { return cycles ? cyclesBefore_[step] - cyclesToReceive(step) : 0; };
  std::vector<int64_t> holders(graph_.nodes.size());  // For each constant, the last IPU to take it, counted from 1.
  Starts starts;
  for (std::size_t begin = 0; begin < steps_.size();) {
    if (std::ssize(starts) == ipus) return std::nullopt;
    starts.push_back(begin);
    const int64_t stepsForOthers = ipus - std::ssize(starts);
    std::size_t bestEnd = begin;
    double held = chip_.target.baseBytes;
    int64_t mostLive = 0;
    for (std::size_t end = begin + 1; end == begin + 1 || end + stepsForOthers <= steps_.size(); ++end) {
      for (const Value operand : graph_[steps_[end - 1]].operands) {
        if (isActivation(graph_[operand]) ||
            std::exchange(holders[indexOf(operand)], std::ssize(starts)) == std::ssize(starts))
          continue;
        held += static_cast<double>(graph_[operand].type.bytes()) / chip_.computeTiles();
      }
      held += chip_.target.stepBytes;
      mostLive = std::max(mostLive, liveTileBytes_[indexOf(steps_[end - 1])]);
      if (held + mostLive > tileBytes) break;
      if (cycles && cyclesBefore_[end] - progressAt(begin) > *cycles) break;
      if (bestEnd == begin || progressAt(end) >= progressAt(bestEnd)) bestEnd = end;
    }
    if (bestEnd == begin) return std::nullopt;
    begin = bestEnd;
  }
  return starts;
}

int64_t Partitioner::leastTileBytes(int64_t ipus) const {
  return leastThatHolds(int64_t{1} << 50, [&](int64_t bytes) { return fill(ipus, bytes, std::nullopt).has_value(); });
}

Partitioner::Starts Partitioner::balance(int64_t ipus, int64_t tileBytes) const {
  const int64_t ample =
      cyclesBefore_.back() + simulator::withLinks(chip_, {}, std::ranges::max(crossingBytes_)).total();
  const int64_t cycles = leastThatHolds(ample, [&](int64_t most) { return fill(ipus, tileBytes, most).has_value(); });
  // Where memory is that tight, no IPU can afford to stop early.
  return fill(ipus, tileBytes, cycles).value_or(fill(ipus, tileBytes, std::nullopt).value());
}

Partitioner::Starts Partitioner::divide(std::span<const float> sharesOfCycles) const {
  const double cyclesPerShare = cyclesBefore_.back() / std::reduce(sharesOfCycles.begin(), sharesOfCycles.end(), 0.0);
  Starts starts;
  std::size_t step = 0;
  for (double reached = 0; const float share : sharesOfCycles) {
    starts.push_back(step);
    reached += share * cyclesPerShare;
    while (step < steps_.size() && std::midpoint(cyclesBefore_[step], cyclesBefore_[step + 1]) < reached) ++step;
  }
  return starts;
}

Graph Partitioner::place(const Starts& starts, bool pipelined) const {
  Graph placed = graph_;
  for (Node& node : placed.nodes) node.placement.reset();
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    const int64_t ipu = std::ranges::upper_bound(starts, step) - starts.begin() - 1;
    placed.nodes[indexOf(steps_[step])].placement = {ipu, pipelined ? ipu : 0};
  }
  return settlePlacements(std::move(placed));
}

}  // namespace poprt::compiler::ipu
