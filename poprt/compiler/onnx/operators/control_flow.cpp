// Branches and loops. Loops are unrolled, and both sides of a branch are lowered unless its condition is known.
#include <algorithm>

#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

constexpr int64_t kMaxIterationsThatMayStop = 4096;

using Values = std::vector<Value>;

Value choose(OnnxNode& node, Value condition, Value ifTrue, Value ifFalse) {
  if (node.provenance.sequences.contains(ifTrue) && ifTrue != ifFalse)
    node.known(condition, "it decides a sequence, so the condition");
  return node.graph.choose(condition, ifTrue, ifFalse);
}

/// For a condition that follows from open sizes, and so is known before a request runs. `holds` is 1 or 0.
Values chooseBySize(OnnxNode& node, Value condition, const Size& holds, Values ifTrue, const Values& ifFalse) {
  Builder& graph = node.graph;
  // PyTorch exports `squeeze` of an open axis so. Ranks are fixed, so an archive can serve only one of the branches.
  const auto rankOf = [&](Value value) { return graph.typeOf(value).rank(); };
  if (!std::ranges::equal(ifTrue, ifFalse, {}, rankOf, rankOf)) {
    const bool assumed = node.provenance.assumptions.assumeCondition(graph.name());
    graph.requireEqual(holds, assumed ? 1 : 0,
                       "takes its other branch, whose result has another rank; compile for these fixed sizes");
    return assumed ? ifTrue : ifFalse;
  }
  for (std::size_t index = 0; index < ifTrue.size(); ++index) {
    const Sizes& first = graph.shapeOf(ifTrue[index]);
    Sizes shape = graph.shapeOf(ifFalse[index]);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
      shape.set(axis, shape.at(axis) + holds * (first.at(axis) - shape.at(axis)));
    // Each is given the shape that it has where it is taken.
    const auto inShape = [&](Value value, bool wanted) {
      return graph.underCondition(condition, wanted, [&] { return graph.reshape(value, shape); });
    };
    ifTrue[index] = choose(node, condition, inShape(ifTrue[index], true), inShape(ifFalse[index], false));
  }
  return ifTrue;
}

Results branch(OnnxNode& node) {
  const auto ifTrue = node.required<Subgraph>("then_branch");
  const auto ifFalse = node.required<Subgraph>("else_branch");
  const Value condition = node.graph.reshape(node.input(), {});
  const auto* sizes = node.graph[condition].as<SizeValues>();
  if (sizes == nullptr && node.graph.inputsBehind(condition).empty())
    return (node.known(condition, "").values<bool>()[0] ? ifTrue : ifFalse).call({});

  Values results = node.graph.underCondition(condition, true, [&] { return ifTrue.call({}); });
  const Values others = node.graph.underCondition(condition, false, [&] { return ifFalse.call({}); });
  if (results.size() != others.size()) fail("its branches differ in their number of outputs");
  if (sizes != nullptr) return chooseBySize(node, condition, sizes->values.at(0), results, others);
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (node.graph.typeOf(results[index]) != node.graph.typeOf(others[index]))
      node.known(condition, "the branches differ in shape, so the condition");
    results[index] = choose(node, condition, results[index], others[index]);
  }
  return results;
}

/// Joins the values of all iterations along a new axis. `example` gives the type if there are none.
Value stack(Builder& graph, Values values, int64_t axis, Value example) {
  TensorType type = graph.typeOf(example);
  axis = normalizeAxis(axis, type.rank() + 1);
  type.shape.insert(axis, values.empty() ? 0 : 1);
  if (values.empty()) return graph.filled(type, 0);
  for (Value& value : values) {
    if (graph.typeOf(value) != graph.typeOf(example)) fail("a scan output changes its shape between iterations");
    value = graph.reshape(value, type.shape);
  }
  return graph.concat(values, axis);
}

Results loop(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto body = node.required<Subgraph>("body");
  const Shape limit = node.optionalIntegers(0).value_or(Shape{INT64_MAX});
  if (limit.size() != 1) fail("the trip count must be one number");
  const Value yes = graph.filled({DataType::BOOL}, 1);
  const Value no = graph.filled({DataType::BOOL}, 0);
  Value going = graph.reshape(node.optionalInput(1).value_or(yes), {});
  Values carried;
  for (std::size_t index = 2; index < node.inputCount(); ++index) carried.push_back(node.input(index));
  const auto iterate = [&](int64_t iteration) {
    Values arguments = {graph.indices({}, {iteration}), yes};
    // A body may declare these two as [1].
    for (std::size_t index = 0; index < std::min(arguments.size(), body.inputRanks.size()); ++index)
      arguments[index] = graph.withRank(arguments[index], body.inputRanks[index]);
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    Values results = graph.underCondition(going, true, [&] { return body.call(arguments); });
    if (std::ssize(results) != 1 + node.outputCount || results.size() <= carried.size())
      fail("its body has the wrong number of outputs");
    return results;
  };

  std::vector<Values> scanned(std::max<int64_t>(0, node.outputCount - std::ssize(carried)));
  for (int64_t iteration = 0; iteration < limit[0] && graph.scalarOf(going) != 0.0; ++iteration) {
    // A loop that may stop early runs to its limit, with each iteration guarded.
    if (!graph.scalarOf(going) && (!scanned.empty() || limit[0] > kMaxIterationsThatMayStop)) {
      node.known(going, scanned.empty()
                            ? formatted("the loop may run over {} times, so its condition", kMaxIterationsThatMayStop)
                            : "it decides the shape of a scan output, so the condition");
      if (graph.scalarOf(going) == 0.0) break;
    }
    const Values results = iterate(iteration);
    for (std::size_t index = 0; index < carried.size(); ++index)
      carried[index] = choose(node, going, results[1 + index], carried[index]);
    for (std::size_t index = 0; index < scanned.size(); ++index)
      scanned[index].push_back(results[1 + carried.size() + index]);
    going = graph.choose(going, graph.reshape(results[0], {}), no);
  }
  Values results = carried;
  for (const Values& values : scanned)
    results.push_back(stack(graph, values, 0, values.empty() ? iterate(0)[1 + results.size()] : values[0]));
  return results;
}

Results scan(OnnxNode& node) {
  Builder& graph = node.graph;
  if (node.opset < 9) fail("Scan needs opset 9 or later");
  const auto body = node.required<Subgraph>("body");
  const Values inputs = node.inputs();
  const auto sequences = node.required<int64_t>("num_scan_inputs");
  const int64_t states = std::ssize(inputs) - std::clamp<int64_t>(sequences, 0, std::ssize(inputs));
  if (sequences < 1 || sequences > std::ssize(inputs) || states > node.outputCount)
    fail("num_scan_inputs does not suit its inputs and outputs");
  const auto list = [&](std::string_view name, int64_t size) {
    Shape values = node.attribute<Shape>(name).value_or(Shape(size));
    if (std::ssize(values) != size) fail("{} must have {} entries", name, size);
    return values;
  };
  const Shape inputAxes = list("scan_input_axes", sequences);
  const Shape inputsReversed = list("scan_input_directions", sequences);
  const Shape outputAxes = list("scan_output_axes", node.outputCount - states);
  const Shape outputsReversed = list("scan_output_directions", node.outputCount - states);

  Values rows;
  for (const Value input : std::span(inputs).subspan(states)) {
    const Value moved = graph.moveAxis(input, normalizeAxis(inputAxes[rows.size()], graph.typeOf(input).rank()), 0);
    rows.push_back(inputsReversed[rows.size()] != 0 ? graph.reverse(moved, 0) : moved);
    if (graph.typeOf(moved).dim(0) != graph.typeOf(rows[0]).dim(0)) fail("its scan inputs differ in length");
  }
  if (graph.typeOf(rows[0]).dim(0) == 0) fail("a scan over nothing is not supported");

  Values carried(inputs.begin(), inputs.begin() + states);
  std::vector<Values> scanned(outputAxes.size());
  for (int64_t step = 0; step < graph.typeOf(rows[0]).dim(0); ++step) {
    for (const Value row : rows)
      carried.push_back(graph.reshape(graph.slice(row, 0, step, 1), graph.shapeOf(row).from(1)));
    carried = body.call(carried);
    if (std::ssize(carried) != node.outputCount) fail("its body has the wrong number of outputs");
    for (std::size_t index = 0; index < scanned.size(); ++index) scanned[index].push_back(carried[states + index]);
    carried.resize(states);
  }
  for (std::size_t index = 0; index < scanned.size(); ++index) {
    if (outputsReversed[index] != 0) std::ranges::reverse(scanned[index]);
    carried.push_back(stack(graph, scanned[index], outputAxes[index], scanned[index][0]));
  }
  return carried;
}

}  // namespace

LoweringTable controlFlowOperators() {
  return {
      {"If", branch, {.handlesBfloat16 = true}},
      {"Loop", loop, kPassesAnythingOn},
      {"Scan", scan, {.handlesBfloat16 = true}},
  };
}

}  // namespace poprt::compiler::onnx
