#include "poprt/compiler/onnx/operators/repetition.hpp"

namespace poprt::compiler::onnx {
namespace {

using Values = std::vector<Value>;

/// `example` gives the type if there are no values.
Value stackTrips(Builder& graph, Values values, Value example) {
  TensorType type = graph.typeOf(example);
  type.shape.insert(0, values.empty() ? 0 : 1);
  if (values.empty()) return graph.filled(type, 0);
  for (Value& value : values) {
    if (graph.typeOf(value) != graph.typeOf(example)) fail("a scan output changes its shape between iterations");
    value = graph.reshape(value, type.shape);
  }
  return graph.concat(values, 0);
}

}  // namespace

Values unrollBody(OnnxNode& node, const Repetition& loop) {
  constexpr int64_t kMaxTripsThatMayStop = 4096;
  Builder& graph = node.graph;
  const int64_t limit = loop.mostTrips ? node.known(*loop.mostTrips, "the trip count").values<int64_t>()[0] : INT64_MAX;
  Unrolling::Scope scope(node.provenance.unrolling);
  Value going = loop.going;
  Values carried = loop.carried;
  const auto takeTrip = [&](int64_t trip) {
    return graph.underCondition(going, [&] { return loop.body(graph.size(trip), carried); });
  };

  std::vector<Values> collected(loop.collected);
  for (int64_t trip = 0; trip < limit && graph.scalarOf(going) != 0.0; ++trip) {
    // A loop that may stop early runs to its limit, with each trip guarded.
    if (!graph.scalarOf(going) && (!collected.empty() || limit > kMaxTripsThatMayStop || graph.allowsControl())) {
      node.known(going, collected.empty()
                            ? formatted("the loop may run over {} times, so its condition", kMaxTripsThatMayStop)
                            : "it decides the shape of a scan output, so the condition");
      if (graph.scalarOf(going) == 0.0) break;
    }
    scope.count(1);
    const Values results = takeTrip(trip);
    for (std::size_t index = 0; index < carried.size(); ++index)
      carried[index] = node.choose(going, results[1 + index], carried[index]);
    for (std::size_t index = 0; index < collected.size(); ++index)
      collected[index].push_back(results[1 + carried.size() + index]);
    going = graph.choose(going, graph.reshape(results[0], {}), graph.filled({DataType::BOOL}, 0));
  }
  Values results = carried;
  for (const Values& values : collected)
    results.push_back(stackTrips(graph, values, values.empty() ? takeTrip(0)[1 + results.size()] : values[0]));
  return results;
}

}  // namespace poprt::compiler::onnx
