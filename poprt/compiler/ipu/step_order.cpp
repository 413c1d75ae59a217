// The search walks the steps once, with two kinds of move. Neither adds to the memory that is live between steps:
//
//   - A step that frees as much as it makes is brought forward to where it first can run.
//   - A step that makes as much as it could free is put off until another needs it.
//
// So `a1 a2 a3 r1 r2 r3`, where each r reduces a large a, becomes `a1 r1 a2 r2 a3 r3`.
#include "poprt/compiler/ipu/step_order.hpp"

#include <algorithm>
#include <chrono>

#include "poprt/compiler/ipu/dependencies.hpp"

namespace poprt::compiler::ipu {

namespace {

class Walk {
 public:
  Walk(const Graph& graph, const std::function<bool()>& mayMove)
      : graph_(graph), mayMove_(mayMove), predecessors_(predecessorsOf(graph)), facts_(graph.nodes.size()) {
    const std::vector<Value> owners = ownersOf(graph);
    for (const Value value : primitivesOf(graph)) {
      for (const Value predecessor : predecessors_[indexOf(value)]) of(predecessor).successors.push_back(value);
      of(value).waitsFor = std::ssize(predecessors_[indexOf(value)]);
      for (const Value operand : graph[value].operands) {
        const Value owner = owners[indexOf(operand)];
        std::vector<Value>& readers = of(owner).readers;
        if (graph[owner].primitive() == nullptr || (!readers.empty() && readers.back() == value)) continue;
        readers.push_back(value);
        ++of(owner).readersLeft;
        of(value).buffers.push_back(owner);
      }
    }
  }

  std::vector<Value> order(bool putsOff) && {
    for (const Value value : primitivesOf(graph_)) {
      if (of(value).placed) continue;
      const bool waits =
          putsOff && !of(value).successors.empty() &&
          (isAlias(graph_, graph_[value]) || (bytesMade(value) >= bytesRead(value, false) && mayMove_()));
      if (!waits) placeAfterPredecessors(value);
    }
    return std::move(order_);
  }

 private:
  struct Facts {
    std::vector<Value> successors;
    std::vector<Value> buffers;  // The results of other steps that it reads.
    std::vector<Value> readers;
    int64_t readersLeft = 0;
    int64_t waitsFor = 0;
    bool placed = false;
  };

  Facts& of(Value value) { return facts_[indexOf(value)]; }

  int64_t bytesMade(Value value) const { return isAlias(graph_, graph_[value]) ? 0 : graph_[value].type.bytes(); }

  int64_t bytesRead(Value value, bool onlyForTheLastTime) {
    int64_t bytes = 0;
    for (const Value buffer : of(value).buffers)
      bytes += !onlyForTheLastTime || of(buffer).readersLeft == 1 ? bytesMade(buffer) : 0;
    return bytes;
  }

  void placeAfterPredecessors(Value root) {
    for (std::vector pending{root}; !pending.empty();) {
      const Value value = pending.back();
      if (!of(value).placed && of(value).waitsFor > 0) {
        pending.insert(pending.end(), predecessors_[indexOf(value)].rbegin(), predecessors_[indexOf(value)].rend());
        continue;
      }
      pending.pop_back();
      if (!of(value).placed) placeAndBringForward(value);
    }
  }

  void placeAndBringForward(Value first) {
    for (std::vector candidates{first}; !candidates.empty();) {
      const Value value = candidates.back();
      candidates.pop_back();
      if (of(value).placed || of(value).waitsFor > 0) continue;
      if (value != first && (bytesMade(value) > bytesRead(value, true) || !mayMove_())) continue;
      of(value).placed = true;
      order_.push_back(value);
      for (const Value successor : of(value).successors) {
        if (--of(successor).waitsFor == 0) candidates.push_back(successor);
      }
      for (const Value buffer : of(value).buffers) {
        if (--of(buffer).readersLeft == 1)
          candidates.push_back(
              *std::ranges::find_if(of(buffer).readers, [&](Value reader) { return !of(reader).placed; }));
      }
    }
  }

  const Graph& graph_;
  const std::function<bool()>& mayMove_;
  std::vector<std::vector<Value>> predecessors_;
  std::vector<Facts> facts_;
  std::vector<Value> order_;
};

int64_t peakOf(const Graph& graph) { return std::ranges::max(liveSizesOf(graph, &TensorType::bytes).during); }

}  // namespace

Graph orderForMemory(Graph graph, SearchLimits& limits) {
  const auto elapsed = [start = std::chrono::steady_clock::now()] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const auto hasBudget = [&] { return limits.moves > 0 && elapsed() < limits.seconds; };
  const std::function<bool()> mayMove = [&] { return hasBudget() && limits.moves-- > 0; };
  // A step that is put off may land on the peak, so the gentler walk gets a try of its own.
  for (const bool putsOff : {false, true}) {
    if (!hasBudget()) break;
    const std::vector<Value> order = Walk(graph, mayMove).order(putsOff);
    if (std::ranges::is_sorted(order)) continue;
    if (Graph candidate = reordered(graph, order); peakOf(candidate) < peakOf(graph)) graph = std::move(candidate);
  }
  limits.seconds -= elapsed();
  return graph;
}

}  // namespace poprt::compiler::ipu
