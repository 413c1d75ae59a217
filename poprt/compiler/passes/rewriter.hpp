// The driver of all passes. A rule matches, checks, and proposes a replacement; only the driver edits the graph.
#pragma once

#include <functional>
#include <optional>

#include "poprt/compiler/ir/builder.hpp"
#include "poprt/compiler/passes/pass_runner.hpp"

namespace poprt::compiler::passes {

/// A builder on the graph that a pass is making, which also knows how often each value is used.
class Rewriter : public Builder {
 public:
  /// Sees each primitive in turn, with its operands already rewritten. It may return a value of the same type to use
  /// instead. Nodes are pure, so a replacement never disturbs the other users of what it matched. On a near miss it
  /// returns decline(...).
  using Rule = std::function<std::optional<Value>(Rewriter& graph, Value root)>;

  /// Applies the rule once to each node, then removes what has died.
  static Graph sweep(Graph graph, const Rule& rule);

  /// Counts outputs, and uses that the sweep has yet to reach.
  int useCount(Value value) const { return uses_[indexOf(value)]; }

  /// Whether the value follows from constants and weights alone. Work on it costs a request nothing.
  bool isKnownOnLoading(Value value);

 private:
  explicit Rewriter(Graph& graph) : Builder(graph), graph_(graph) {}

  /// A rule that needs a number where a size is open declines.
  std::optional<Value> propose(const Rule& rule, Value root);
  void replace(Value root, Value replacement);

  Graph& graph_;
  std::vector<int> uses_;
  std::vector<bool> knownOnLoading_;
};

/// For a pass that changes types, and so must see every primitive. `translate` gets each with its operands'
/// translations, and returns its own. Outputs are cast back to the types that they had.
using Translation = std::function<Value(Builder& graph, Value original, std::vector<Value> operands)>;
Graph translateGraph(const Graph& source, const Translation& translate);

}  // namespace poprt::compiler::passes
