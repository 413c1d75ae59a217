// The compiler's IR: nodes in an order that they can run in, each of which defines one value. Only control steps
// have any other effect.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "poprt/compiler/ir/constant.hpp"
#include "runtime/program/program.hpp"

namespace poprt::compiler::inline ir {

/// The position of the node that defines the value.
enum class Value : uint32_t {};

constexpr std::size_t indexOf(Value value) { return static_cast<std::size_t>(value); }

struct Input {
  Extent extent = Extent::kFixed;
};

/// An initializer that can be replaced after compiling, so that no pass may rely on its value.
struct Weight {
  Constant initial;
};

/// Where a node runs when a model is sharded.
struct Placement {
  int64_t ipu = 0;
  int64_t stage = 0;  // Always 0 without a pipeline.

  bool operator==(const Placement&) const = default;
};

struct Node {
  std::string name;  // Of the input, or of the ONNX node or initializer that it came from.
  std::variant<Input, Constant, Weight, Primitive> definition;
  std::vector<Value> operands;
  TensorType type;
  bool keepsFloat32 = false;  // Even when the rest of the graph is converted to float16.
  std::optional<Placement> placement;

  std::string tensor;  // The ONNX tensor whose elements it holds, perhaps in another order. It may be empty.

  bool isPinned = false;  // A control step, which matters even if no node uses its value.

  bool isInput() const { return std::holds_alternative<Input>(definition); }
  const Constant* constant() const { return std::get_if<Constant>(&definition); }
  const Weight* weight() const { return std::get_if<Weight>(&definition); }
  const Primitive* primitive() const { return std::get_if<Primitive>(&definition); }

  /// Null unless the node is that primitive.
  template <typename P>
  const P* as() const {
    return std::get_if<P>(primitive());
  }
};

/// Whether a node means something else on wider or narrower floats.
inline bool dependsOnStoredTypes(const Node& node) {
  return node.as<Reinterpret>() != nullptr || node.as<Custom>() != nullptr;
}

/// Even if its operands do not.
bool variesByRequest(const Node& node);

struct Output {
  std::string name;
  Value value;
};

/// What the archive must say about a graph that takes packs.
struct Packing {
  popef::PackSettings settings;
  std::map<std::string, Shape> inputShapes;  // As popef::Anchor::requestShape.
  std::map<std::string, Shape> outputShapes;
};

struct Graph {
  std::string name;
  std::deque<Node> nodes;  // References to nodes stay valid as more are added.
  std::vector<Output> outputs;

  /// What the lowerings have assumed of open sizes. Passes may add none, and do not hand these on.
  std::vector<Requirement> requirements;

  const Node& operator[](Value value) const { return nodes[indexOf(value)]; }

  Value add(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<Value>(nodes.size() - 1);
  }

  std::vector<TensorType> typesOf(const std::vector<Value>& values) const;
};

/// How often each value is an operand or an output. A use in a body that the value is not in counts twice, so that no
/// pass fuses work into a loop.
std::vector<int> countUses(const Graph& graph);

/// Whether each value follows from constants and weights alone, and so is the same for every request. `known` is the
/// answer for the first nodes, if it has been found before.
std::vector<bool> findKnownOnLoading(const Graph& graph, std::vector<bool> known = {});

/// Drops the nodes that no output or control step depends on. Inputs stay.
Graph removeDeadCode(Graph graph);

/// The graph with its primitives in this order, after all other nodes.
Graph reordered(Graph graph, const std::vector<Value>& order);

/// Throws unless each operand is defined before its use and each type follows from its primitive's shape rule.
void verify(const Graph& graph);

/// One line for each node and output:
///
///   %0 = input : float32[2,3] "x"
///   %1 = constant {0} : float32[] "zero"
///   %2 = elementwise(%0, %1) expression=max(0,1) : float32[2,3] "relu"
///   output %2 "y"
std::string toText(const Graph& graph);

}  // namespace poprt::compiler::inline ir
