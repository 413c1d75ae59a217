#include "poprt/compiler/ipu/outlining.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "poprt/compiler/ipu/dependencies.hpp"
#include "poprt/compiler/ir/guards.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/attributes.hpp"

namespace poprt::compiler::ipu {

namespace {

// These keep the search linear.
constexpr int kMostPeriodsTried = 32;
constexpr int64_t kLongestPeriod = 2048;

constexpr int64_t kNowhere = -1;

/// `count` instances of a block, from a position among the primitives on.
struct Run {
  int64_t begin;
  int64_t length;
  int64_t count;

  int64_t size() const { return length * count; }
  Range instance(int64_t index) const { return {begin + index * length, begin + (index + 1) * length}; }
};

class Outliner {
 public:
  Outliner(Graph graph, const OutlineSettings& settings)
      : graph_(std::move(graph)),
        settings_(settings),
        steps_(primitivesOf(graph_)),
        positions_(graph_.nodes.size(), kNowhere),
        lastUses_(graph_.nodes.size()) {
    for (int64_t position = 0; const Value value : steps_) {
      for (const Value operand : graph_[value].operands) lastUses_[indexOf(operand)] = position;
      positions_[indexOf(value)] = position++;
    }
    for (const Output& output : graph_.outputs) lastUses_[indexOf(output.value)] = std::ssize(steps_);
    classify();
  }

  OutlinedGraph outline() && {
    const std::vector<Run> runs = findRuns();
    result_.graph.name = graph_.name;
    moved_.resize(graph_.nodes.size());
    for (std::size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (positions_[index] == kNowhere) moved_[index] = add(graph_.nodes[index], CodeUse::kOwn);
    }
    int64_t position = 0;
    const auto keepUntil = [&](int64_t end) {
      for (; position < end; ++position)
        move(steps_[position], CodeUse::kOwn, [&](Value operand) { return moved_[indexOf(operand)]; });
    };
    for (const Run& run : runs) {
      keepUntil(run.begin);
      for (int64_t index = 0; index < run.count; ++index)
        call(run.instance(index), index == 0 ? CodeUse::kOwn : CodeUse::kReused);
      position += run.size();
    }
    keepUntil(std::ssize(steps_));
    for (const auto& [name, value] : graph_.outputs) result_.graph.outputs.emplace_back(name, moved_[indexOf(value)]);
    return std::move(result_);
  }

 private:
  /// Steps of one kind do the same on the same types and IPU. Those that have to do with a condition are unique.
  void classify() {
    const auto [guards, guardOf] = findGuards(graph_);
    std::set<Value> conditions;
    for (const Guard& guard : guards) conditions.insert(static_cast<Value>(guard.condition));
    std::unordered_map<std::string, int64_t> latest;
    nextOfKind_.assign(steps_.size(), kNowhere);
    for (int64_t position = 0; position < std::ssize(steps_); ++position) {
      const Value value = steps_[position];
      const Node& node = graph_[value];
      kinds_.push_back(position);
      if (guardOf[indexOf(value)] != Guard::kNone || conditions.contains(value) || node.as<Choose>() != nullptr)
        continue;
      const auto [ipu, stage] = node.placement.value_or(Placement());
      std::string key = formatted("{} {} {}", ipu, stage, describeCode(*node.primitive()));
      for (const Value operand : node.operands)
        key += toString(graph_[operand].type) + (isActivation(graph_[operand]) ? ' ' : '!');
      const auto [entry, isNew] = latest.try_emplace(std::move(key), position);
      if (isNew) continue;
      kinds_.back() = kinds_[entry->second];
      nextOfKind_[std::exchange(entry->second, position)] = position;
    }
  }

  bool areAlike(int64_t first, int64_t second, int64_t length) const {
    const auto sourceWithin = [&](int64_t begin) {
      return [this, begin](Value operand) { return std::max(kNowhere, positions_[indexOf(operand)] - begin); };
    };
    for (int64_t offset = 0; offset < length; ++offset) {
      if (kinds_[first + offset] != kinds_[second + offset] ||
          !std::ranges::equal(graph_[steps_[first + offset]].operands, graph_[steps_[second + offset]].operands, {},
                              sourceWithin(first), sourceWithin(second))) {
        return false;
      }
    }
    return true;
  }

  Run runAt(int64_t begin, int64_t length) const {
    Run run{begin, length, 1};
    while (run.instance(run.count).end <= std::ssize(steps_) && areAlike(begin, begin + run.size(), length))
      ++run.count;
    return run;
  }

  /// Constants are read where they are.
  bool isArgument(Value operand, Range block) const {
    return isActivation(graph_[operand]) && positions_[indexOf(operand)] < block.begin &&
           graph_[operand].type.count() > 0;
  }
  bool isResult(Value value, Range block) const { return lastUses_[indexOf(value)] >= block.end; }

  std::set<Value> argumentsOf(Range block) const {
    std::set<Value> arguments;
    for (const Value value : block.of(steps_)) {
      std::ranges::copy_if(graph_[value].operands, std::inserter(arguments, arguments.end()),
                           [&](Value operand) { return isArgument(operand, block); });
    }
    return arguments;
  }

  /// The copies of each call are steps with code of their own.
  int64_t stepsSavedBy(const Run& run) const {
    const Range block = run.instance(0);
    const int64_t steps =
        std::ranges::count_if(block.of(steps_), [&](Value value) { return !isAlias(graph_, graph_[value]); });
    const int64_t results =
        std::ranges::count_if(block.of(steps_), [&](Value value) { return isResult(value, block); });
    return (run.count - 1) * steps - run.count * (std::ssize(argumentsOf(block)) + results);
  }

  std::vector<Run> findRuns() const {
    std::vector<Run> runs;
    for (int64_t begin = 0; begin < std::ssize(steps_);) {
      Run widest{begin, 1, 1};
      int64_t next = nextOfKind_[begin];
      for (int tries = 0; tries < kMostPeriodsTried && next != kNowhere && next - begin <= kLongestPeriod;
           ++tries, next = nextOfKind_[next]) {
        if (const Run run = runAt(begin, next - begin); run.count > 1 && run.size() > widest.size()) widest = run;
      }
      // Of many short periods, several to a block save more.
      Run best = widest;
      for (int64_t length = 2 * widest.length; 2 * length <= widest.size(); length *= 2) {
        if (const Run run = runAt(begin, length); stepsSavedBy(run) > stepsSavedBy(best)) best = run;
      }
      const bool pays = best.count > 1 && stepsSavedBy(best) >= std::max(1.0F, settings_.leastStepsSaved);
      if (pays) runs.push_back(best);
      begin += pays ? best.size() : widest.size();
    }
    return runs;
  }

  Value add(Node node, CodeUse use) {
    result_.code.push_back(use);
    return result_.graph.add(std::move(node));
  }

  void move(Value value, CodeUse use, const auto& translate) {
    Node node = graph_[value];
    for (Value& operand : node.operands) operand = translate(operand);
    moved_[indexOf(value)] = add(std::move(node), use);
  }

  void call(Range block, CodeUse use) {
    const Node& first = graph_[steps_[block.begin]];
    std::map<Value, Value> copies;
    const auto copyOf = [&](Value value) {
      const TensorType& type = graph_[value].type;
      const auto [entry, isNew] = copies.try_emplace(value);
      if (isNew)
        entry->second =
            add({graph_[value].name, Reinterpret{type.element}, {moved_[indexOf(value)]}, type, false, first.placement},
                CodeUse::kCall);
      return entry->second;
    };

    if (!settings_.copiesJustInTime) std::ranges::for_each(argumentsOf(block), copyOf);
    for (const Value value : block.of(steps_)) {
      move(value, use,
           [&](Value operand) { return isArgument(operand, block) ? copyOf(operand) : moved_[indexOf(operand)]; });
      if (settings_.copiesJustInTime && isResult(value, block)) copyOf(value);
    }
    for (const Value value : block.of(steps_)) {
      if (isResult(value, block)) moved_[indexOf(value)] = copyOf(value);
    }
  }

  const Graph graph_;
  const OutlineSettings& settings_;
  const std::vector<Value> steps_;
  // For each node.
  std::vector<int64_t> positions_;
  std::vector<int64_t> lastUses_;
  std::vector<Value> moved_;
  // For each step.
  std::vector<int64_t> kinds_;
  std::vector<int64_t> nextOfKind_;
  OutlinedGraph result_;
};

}  // namespace

OutlinedGraph outline(Graph graph, const OutlineSettings& settings) {
  return Outliner(std::move(graph), settings).outline();
}

}  // namespace poprt::compiler::ipu
