// What Loop and Scan have in common, and the two ways to lower it.
#pragma once

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

struct Repetition {
  std::optional<Value> mostTrips;  // int64 []
  Value going;                     // bool []
  std::vector<Value> carried;
  std::size_t collected = 0;  // How many more results each trip has.

  /// From the trip's number and what is carried. Gives whether to go on, what is then carried, and what is collected.
  std::function<std::vector<Value>(Value trip, const std::vector<Value>& carried)> body;
};

// Both give what is carried at the end, and then each collected result with a new first axis for the trips.

/// One body, however many trips there are.
std::vector<Value> keepBody(OnnxNode& node, const Repetition& loop);

/// Nodes for each trip, which the tiles can run. The trip's number is then a constant, so shapes and ranks may follow
/// from it.
std::vector<Value> unrollBody(OnnxNode& node, const Repetition& loop);

}  // namespace poprt::compiler::onnx
