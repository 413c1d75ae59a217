#include "poprt/compiler/ir/builder.hpp"
#include "tests/support/graphs.hpp"

namespace poprt::test {
namespace {

using compiler::Builder;
using compiler::Value;

constexpr const char* kGraphText = R"(%0 = input : float32[2,3] "x"
%1 = constant {0.5} : float32[] "half"
%2 = elementwise(%0, %1) expression=max(0,1);cast.int64(2) : int64[2,3] "floor"
%3 = copy(%2) shape=[3,2] strides=[1,3] : int64[3,2]
output %3 "y"
)";

TEST(Graph, PrintsWhatWasParsed) { EXPECT_EQ(toText(parseGraph(kGraphText)), kGraphText); }

TEST(Graph, KeepsANameOnOneLine) {
  Graph graph;
  graph.add({.name = "a\n\"b\""});
  EXPECT_EQ(toText(graph), "%0 = input : float32[] \"a\\x0a\\\"b\\\"\"\n");
}

TEST(Graph, VerifierNamesTheFaultyNode) {
  Graph wrongType = parseGraph(kGraphText);
  wrongType.nodes[2].type.shape = {6};
  EXPECT_ERROR(verify(wrongType), "%2 'floor': its type is int64[6], but should be int64[2,3]");
  Graph wrongOrder = parseGraph(kGraphText);
  wrongOrder.nodes[2].operands[0] = Value{3};
  EXPECT_ERROR(verify(wrongOrder), "uses %3 before its definition");
}

TEST(Graph, DropsDeadCodeButNotInputs) {
  const Graph graph = removeDeadCode(parseGraph(R"(
    %unused = input : float32[2]
    %x = input : float32[2]
    %dead = exp(%x)
    %live = tanh(%x)
    output %live)"));
  EXPECT_EQ(outline(graph), "tanh");
  EXPECT_EQ(graph.nodes.size(), 3);
}

TEST(Builder, CancelsViewsThroughReshapes) {
  Graph graph;
  Builder builder(graph);
  const Value x = graph.add({.type = {DataType::F32, {2, 3, 4}}});
  const Value merged = builder.reshape(builder.transpose(x, {2, 0, 1}), {4, 6});
  EXPECT_EQ(builder.reshape(builder.transpose(merged, {1, 0}), {2, 3, 4}), x);
}

TEST(Builder, FoldsLargeConstantsOnlyWhenTheyAreNeeded) {
  Graph graph;
  Builder builder(graph);
  builder.setName("huge");
  const Value zeros = builder.filled({DataType::S64, {100'000}}, 0);
  const Value quotient = builder.apply(Opcode::kDivide, {zeros, zeros});
  EXPECT_ERROR(graph[quotient].constant()->evaluate(), "node 'huge': integer division by zero");
}

TEST(Builder, BoundsTheWorkOfRecipesThatShareOperands) {
  Graph graph;
  Builder builder(graph);
  Value power = builder.filled({DataType::S64, {10'000}}, 1);
  for (int step = 0; step < 60; ++step) power = builder.apply(Opcode::kAdd, {power, power});
  EXPECT_THAT(graph[power].constant()->values<int64_t>(), testing::Each(int64_t{1} << 60));
}

}  // namespace
}  // namespace poprt::test
