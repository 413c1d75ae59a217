// If. Unless its condition is known, both branches are lowered, and only the one that is taken runs.
#include <algorithm>

#include "poprt/compiler/onnx/operators/passage.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using Values = std::vector<Value>;

void expectEqualCounts(std::size_t first, std::size_t second) {
  if (first != second) fail("its branches differ in their number of outputs");
}

/// With no control steps, as the tiles need. Each result is chosen from two of one type.
Values chooseResults(OnnxNode& node, Value condition, const Subgraph& ifTrue, const Subgraph& ifFalse) {
  Builder& graph = node.graph;
  Values results = graph.underCondition(condition, [&] { return ifTrue.call({}); });
  const Values others = graph.underCondition(condition, [&] { return ifFalse.call({}); });
  expectEqualCounts(results.size(), others.size());
  for (std::size_t index = 0; index < results.size(); ++index)
    results[index] = node.choose(condition, results[index], others[index]);
  return results;
}

/// One result of one branch, on its way out.
struct Outcome {
  Value value;
  Passage passage;
  Values parts;
};

std::vector<Outcome> lowerInBody(OnnxNode& node, Value condition, const Subgraph& branch) {
  Builder& graph = node.graph;
  std::vector<Outcome> outcomes;
  graph.inBody(condition, [&] {
    for (const Value value : branch.call({})) {
      Outcome& outcome = outcomes.emplace_back(value, Passage(node, value));
      for (const Value part : outcome.passage.partsOf(node, value))
        outcome.parts.push_back(graph.carry(part, graph.shapeOf(part)));
    }
    return Values();
  });
  return outcomes;
}

/// PyTorch exports `squeeze` of an open axis so. Ranks are fixed, so an archive can serve only one of the branches.
Values assumeOneBranch(OnnxNode& node, Value condition, const Subgraph& ifTrue, const Subgraph& ifFalse) {
  const auto warning = [&](const char* other) {
    return formatted("the branches of node '{}' differ in rank, so requests that need its {} branch will be refused",
                     node.graph.name(), other);
  };
  // An exporter tests a size for what it saw while tracing. A test of data more often looks for a special case.
  const bool likelier = node.graph.knownSizesIn(condition).front().has_value();
  const bool assumed = likelier == node.provenance.assumptions.takeLikelier(warning(likelier ? "else" : "then"),
                                                                            warning(likelier ? "then" : "else"));
  node.graph.requireEqual(node.graph.readSize(condition), assumed ? 1 : 0,
                          "takes its other branch, whose result has another rank; compile for these fixed sizes");
  return (assumed ? ifTrue : ifFalse).call({});
}

Values mergeResults(OnnxNode& node, Value condition, const Subgraph& ifTrue, const Subgraph& ifFalse) {
  Builder& graph = node.graph;
  const Builder::Mark start = graph.mark();
  const Value opposite = graph.apply(Opcode::kNot, {condition});
  std::vector<Outcome> firsts;
  std::vector<Outcome> seconds;
  const Subgraph* other = &ifFalse;
  try {
    firsts = lowerInBody(node, condition, ifTrue);
    other = &ifTrue;
    seconds = lowerInBody(node, opposite, ifFalse);
  } catch (const Error&) {
    node.provenance.setAside(std::current_exception());
    graph.abandonSince(start);
    return other->call({});
  }
  expectEqualCounts(firsts.size(), seconds.size());
  const auto agreeInRank = [](const Outcome& a, const Outcome& b) {
    return !a.passage.rank() || !b.passage.rank() || a.passage.rank() == b.passage.rank();
  };
  if (!std::ranges::equal(firsts, seconds, agreeInRank)) {
    graph.abandonSince(start);
    return assumeOneBranch(node, condition, ifTrue, ifFalse);
  }
  Values results;
  for (Outcome& first : firsts) {
    Outcome& second = seconds[results.size()];
    Passage passage = first.passage;
    passage.widen(second.passage, start.symbols);
    for (Outcome* outcome : {&first, &second}) {
      if (!outcome->passage.rank()) outcome->parts = passage.partsOf(node, outcome->value);  // They are constants.
    }
    if (first.parts.size() != second.parts.size()) fail("one branch gives an optional, and the other a tensor");
    Values parts;
    for (const Sizes& shape : passage.newShapes(graph))
      parts.push_back(graph.emit(Merge{{shape}}, {condition, first.parts[parts.size()], second.parts[parts.size()]}));
    results.push_back(passage.assemble(node, parts));
  }
  return results;
}

Results branch(OnnxNode& node) {
  const auto ifTrue = node.required<Subgraph>("then_branch");
  const auto ifFalse = node.required<Subgraph>("else_branch");
  const Value condition = node.graph.reshape(node.input(), {});
  if (node.graph.isKnown(condition))
    return (node.graph.freeze(condition).values<bool>()[0] ? ifTrue : ifFalse).call({});
  return (node.graph.allowsControl() ? mergeResults : chooseResults)(node, condition, ifTrue, ifFalse);
}

}  // namespace

LoweringTable branchOperators() { return {{"If", branch, {.handlesBfloat16 = true}}}; }

}  // namespace poprt::compiler::onnx
