#include "poprt/compiler/cpu/split_batches.hpp"

#include <algorithm>
#include <map>

#include "poprt/compiler/ir/builder.hpp"
#include "poprt/compiler/passes/pass_runner.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler::cpu {

namespace {

// Each part of a batch reads the weights again, which takes enough pixels, or few enough weights, to be worth it.
constexpr int64_t kLeastPixels = 128;
constexpr int64_t kMostWeightBytes = int64_t{256} * 1024;
constexpr int64_t kCachedBytes = int64_t{1} << 20;
constexpr int64_t kMostParts = 64;

/// Whether the operand has one slice for each item of the batch, along its first axis.
bool isPerItem(const Graph& graph, const Node& node, std::size_t operand) {
  if (const Epilogue* epilogue = epilogueOf(*node.primitive()))
    return operand == 0 || (epilogue->residual && operand + 1 == node.operands.size());
  const TensorType& type = graph[node.operands[operand]].type;
  return node.as<Elementwise>() == nullptr || (type.rank() == node.type.rank() && type.dim(0) == node.type.dim(0));
}

/// Whether each item of its result follows from the same item of its operands, and is worth computing alone.
bool goesByItem(const Graph& graph, const Node& node) {
  if (node.type.rank() < 2 || node.type.count() == 0) return false;
  const TensorType& input = graph[node.operands[0]].type;
  if (const auto* concat = node.as<Concat>()) return concat->axis > 0;
  if (const auto* reduce = node.as<Reduce>()) return reduce->axis > 0;
  if (node.as<Elementwise>() != nullptr || node.as<Pool>() != nullptr) return true;
  if (node.as<Convolution>() != nullptr) {
    return node.type.countFrom(1) / node.type.dim(-1) >= kLeastPixels ||
           graph[node.operands[1]].type.bytes() <= kMostWeightBytes;
  }
  if (input.rank() == 0 || input.dim(0) != node.type.dim(0)) return false;
  const auto* copy = node.as<Copy>();
  if (copy == nullptr) return node.as<Reshape>() != nullptr;
  return copy->view.strides[0] == input.countFrom(1) && View(copy->view).slice(0, 0, 1).staysWithin(input.countFrom(1));
}

class BatchSplitter {
 public:
  explicit BatchSplitter(const Graph& source)
      : source_(source),
        known_(findKnownOnLoading(source)),
        lastUses_(source.nodes.size()),
        moved_(source.nodes.size()) {
    for (std::size_t index = 0; index < source.nodes.size(); ++index) {
      for (const Value operand : source.nodes[index].operands) lastUses_[indexOf(operand)] = index;
    }
    for (const Output& output : source.outputs) lastUses_[indexOf(output.value)] = source.nodes.size();
  }

  Graph split() && {
    for (std::size_t index = 0; index < source_.nodes.size(); ++index) {
      const Node& node = source_.nodes[index];
      if (node.primitive() == nullptr || known_[index]) {
        keep(index);
        continue;
      }
      if (!run_.empty() && !continuesRun(node)) endRun();
      if (goesByItem(source_, node)) {
        run_.push_back(index);
      } else {
        keep(index);
      }
    }
    endRun();
    for (const auto& [name, value] : source_.outputs) result_.outputs.emplace_back(name, moved_[indexOf(value)]);
    return removeDeadCode(std::move(result_));
  }

 private:
  int64_t batch() const { return source_.nodes[run_.front()].type.dim(0); }

  bool continuesRun(const Node& node) const {
    if (!goesByItem(source_, node) || node.type.dim(0) != batch()) return false;
    for (std::size_t operand = 0; operand < node.operands.size(); ++operand) {
      if (!isPerItem(source_, node, operand) && std::ranges::binary_search(run_, indexOf(node.operands[operand])))
        return false;
    }
    return true;
  }

  void keep(std::size_t index) {
    Node node = source_.nodes[index];
    for (Value& operand : node.operands) operand = moved_[indexOf(operand)];
    moved_[index] = result_.add(std::move(node));
  }

  void endRun() {
    int64_t itemBytes = 0;
    int convolutions = 0;
    for (const std::size_t index : run_) {
      itemBytes = std::max(itemBytes, source_.nodes[index].type.bytes() / batch());
      convolutions += source_.nodes[index].as<Convolution>() != nullptr ? 1 : 0;
    }
    // Slicing and joining are copies, which a short run does not win back.
    const int64_t items =
        convolutions < 4 ? 0 : std::max(ceilDiv(kCachedBytes, itemBytes), ceilDiv(batch(), kMostParts));
    if (items > 0 && 2 * items <= batch()) {
      runInParts(items);
    } else {
      for (const std::size_t index : run_) keep(index);
    }
    run_.clear();
  }

  void runInParts(int64_t items) {
    std::map<std::size_t, std::vector<Value>> parts;
    for (int64_t first = 0; first < batch(); first += items) {
      const int64_t count = std::min(items, batch() - first);
      std::map<std::size_t, Value> own;
      for (const std::size_t index : run_) {
        const Node& node = source_.nodes[index];
        builder_.standIn(node);
        std::vector<Value> operands;
        for (const Value operand : node.operands) {
          const Value whole = moved_[indexOf(operand)];
          const bool perItem = isPerItem(source_, node, operands.size());
          if (perItem && !own.contains(indexOf(operand)))
            own[indexOf(operand)] = builder_.slice(whole, 0, first, count);
          operands.push_back(perItem ? own.at(indexOf(operand)) : whole);
        }
        own[index] = emitPart(node, operands, count);
        if (lastUses_[index] > run_.back()) parts[index].push_back(own[index]);
      }
    }
    for (const auto& [index, values] : parts) {
      builder_.standIn(source_.nodes[index]);
      moved_[index] = builder_.concat(values, 0);
    }
  }

  Value emitPart(const Node& node, const std::vector<Value>& operands, int64_t count) {
    if (const auto* copy = node.as<Copy>()) return builder_.view(operands[0], View(copy->view).slice(0, 0, count));
    if (node.as<Reshape>() == nullptr) return builder_.emit(*node.primitive(), operands);
    Shape shape = node.type.shape;
    shape[0] = count;
    return builder_.reshape(operands[0], shape);
  }

  const Graph& source_;
  const std::vector<bool> known_;
  std::vector<std::size_t> lastUses_;
  std::vector<Value> moved_;
  std::vector<std::size_t> run_;
  Graph result_{.name = source_.name};
  Builder builder_{result_};
};

}  // namespace

Graph splitBatches(Graph source) {
  if (hasOpenInputs(source)) return source;
  const auto isBatchedConvolution = [](const Node& node) {
    return node.as<Convolution>() != nullptr && node.type.dim(0) > 1;
  };
  if (std::ranges::none_of(source.nodes, isBatchedConvolution)) return source;
  const auto choice = std::ranges::find_if(source.nodes, [](const Node& node) { return node.as<Choose>() != nullptr; });
  if (choice != source.nodes.end()) {
    passes::decline(*choice, "moving steps could take them out from under its condition, so no batch is split");
    return source;
  }
  return BatchSplitter(source).split();
}

}  // namespace poprt::compiler::cpu
