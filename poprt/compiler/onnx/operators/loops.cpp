// Loop and Scan.
#include <algorithm>

#include "poprt/compiler/onnx/operators/registry.hpp"
#include "poprt/compiler/onnx/operators/repetition.hpp"

namespace poprt::compiler::onnx {
namespace {

using Values = std::vector<Value>;

Values repeat(OnnxNode& node, const Repetition& loop) {
  Builder& graph = node.graph;
  if (!graph.allowsControl()) return unrollBody(node, loop);
  const Builder::Mark start = graph.mark();
  const std::exception_ptr earlier = node.provenance.failureInLoop;
  std::exception_ptr failure;
  const auto attempt = [&](const auto& lower) -> std::optional<Values> {
    try {
      return lower(node, loop);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
      graph.abandonSince(start);
      node.provenance.failureInLoop = earlier;
      return std::nullopt;
    }
  };
  std::optional<Values> results = attempt(keepBody);
  // A rank or an axis may follow from the trip's number.
  if (!results && loop.mostTrips && graph.isKnown(*loop.mostTrips)) results = attempt(unrollBody);
  if (results) return *results;
  if (loop.collected > 0) std::rethrow_exception(failure);
  node.provenance.setAside(failure);
  return loop.carried;
}

Results loop(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto body = node.required<Subgraph>("body");
  const Value yes = graph.filled({DataType::BOOL}, 1);
  Repetition loop{.going = graph.reshape(node.optionalInput(1).value_or(yes), {})};
  if (const std::optional<Value> limit = node.optionalInput(0)) {
    if (!isIndex(node.inputType(0).element) || isProvenDifferent(node.inputType(0).elements(), 1))
      fail("the trip count must be one number");
    loop.mostTrips = graph.cast(graph.reshape(*limit, {}), DataType::S64);
  }
  for (std::size_t index = 2; index < node.inputCount(); ++index) loop.carried.push_back(node.input(index));
  loop.collected = std::max<int64_t>(0, node.outputCount - std::ssize(loop.carried));
  loop.body = [&](Value trip, const Values& carried) {
    Values arguments = {trip, yes};
    // A body may declare these two as [1].
    for (std::size_t index = 0; index < std::min(arguments.size(), body.inputRanks.size()); ++index)
      arguments[index] = graph.withRank(arguments[index], body.inputRanks[index]);
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    Values results = body.call(arguments);
    if (std::ssize(results) != 1 + node.outputCount || results.size() <= carried.size())
      fail("its body has the wrong number of outputs");
    return results;
  };
  return repeat(node, loop);
}

/// Takes `step` along the first axis of the rows. It is given what is carried, and then one of each.
Values scanRows(OnnxNode& node, const Values& carried, const Values& rows, const std::function<Values(Values)>& step) {
  Builder& graph = node.graph;
  const Size length = graph.typeOf(rows.front()).size(0);
  for (const Value row : rows)
    graph.requireEqual(graph.typeOf(row).size(0), length, "has scan inputs that differ in length");
  const Value yes = graph.filled({DataType::BOOL}, 1);
  const auto body = [&](Value trip, Values arguments) {
    const std::optional<double> known = graph.scalarOf(trip);
    for (const Value row : rows) {
      const Sizes shape = graph.shapeOf(row).from(1);
      arguments.push_back(isProvenEqual(length, 0) ? graph.filled({graph.typeOf(row).element, shape}, 0)
                          : known ? graph.reshape(graph.slice(row, 0, static_cast<int64_t>(*known), 1), shape)
                                  : graph.emit(Gather{0}, {row, trip}));
    }
    Values results = step(std::move(arguments));
    if (std::ssize(results) != node.outputCount) fail("its body has the wrong number of outputs");
    results.insert(results.begin(), yes);
    return results;
  };
  return repeat(node, {graph.size(length), yes, carried, node.outputCount - carried.size(), body});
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
  }
  Values results = scanRows(node, {inputs.begin(), inputs.begin() + states}, rows, body.call);
  for (std::size_t index = 0; index < outputAxes.size(); ++index) {
    Value& result = results[states + index];
    if (outputsReversed[index] != 0) result = graph.reverse(result, 0);
    result = graph.moveAxis(result, 0, normalizeAxis(outputAxes[index], graph.typeOf(result).rank()));
  }
  return results;
}

}  // namespace

LoweringTable loopOperators() {
  return {{"Loop", loop, kPassesAnythingOn}, {"Scan", scan, {.takesStrings = true, .handlesBfloat16 = true}}};
}

}  // namespace poprt::compiler::onnx
