// Patterns and transforms of your own. They rewrite the ONNX graph before it is lowered. docs/plugins.md has a guide.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "poprt/plugin.hpp"

namespace poprt::plugin {

/// An ONNX node, at the model's opset.
struct Node {
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes = {};
  std::string domain = "";
  std::string name = "";
  /// Carries the attributes of other kinds, such as tensors and subgraphs, from a node to its copies.
  std::shared_ptr<const void> source = nullptr;
};

struct Constant {
  popef::TensorInfo info;
  std::string data;  ///< Dense, row-major and little-endian.
};

/// The model's main graph, as it was when the running pattern or transform began.
class Graph {
 public:
  struct State;
  explicit Graph(State& state) : state_(&state) {}

  /// Those that the outputs depend on, each after the ones that it reads from.
  const std::vector<Node>& nodes() const;
  const std::vector<std::string>& outputs() const;
  /// Null for an input or an initializer.
  const Node* producerOf(const std::string& tensor) const;
  /// Nothing if the tensor follows from a node that cannot be compiled as it stands.
  std::optional<popef::TensorInfo> typeOf(const std::string& tensor) const;
  /// Nothing unless the tensor follows from constants alone.
  std::optional<Constant> valueOf(const std::string& tensor) const;

  /// A name that no tensor has.
  std::string newName(const std::string& hint);
  /// Returns the name of the new initializer.
  std::string addConstant(const Constant& constant);

 private:
  State* state_;
};

/// Sees each node once. It returns the nodes that define that node's outputs instead, or nothing to leave it alone.
/// Nodes that are no longer needed are dropped.
using Pattern = std::function<std::optional<std::vector<Node>>(Graph& graph, const Node& node)>;
/// Returns all the nodes of the new graph, in any order.
using Transform = std::function<std::vector<Node>(Graph& graph)>;

/// CompilerOptions::customPatterns switches it on or off. Patterns run in the order of their registration.
void registerPattern(const std::string& name, Pattern pattern, bool onByDefault = false);
/// It runs where CompilerOptions::customTransformApplierSettings names it.
void registerTransform(const std::string& name, Transform transform);

}  // namespace poprt::plugin
