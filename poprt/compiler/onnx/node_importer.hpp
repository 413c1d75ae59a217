#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <onnx/onnx_pb.h>

#include "poprt/compiler/ir/builder.hpp"
#include "poprt/compiler/onnx/operators/onnx_node.hpp"
#include "poprt/compiler/onnx/placements.hpp"
#include "poprt/compiler/onnx/tensor_reader.hpp"

namespace onnx {
class OpSchema;
}

namespace poprt::compiler::onnx {

/// The version of each domain's operators.
using Opsets = std::map<std::string, int>;
Opsets opsetsOf(const google::protobuf::RepeatedPtrField<::onnx::OperatorSetIdProto>& imports);

/// With its domain, unless that is ONNX's own.
std::string operatorName(const ::onnx::NodeProto& node);

/// Whether a standard operator has a lowering or a body. It looks into ONNX's own bodies too, except those that depend
/// on the types of a node's inputs.
bool isSupported(const ::onnx::NodeProto& node, const Opsets& opsets);

/// The tensors of a graph or of one call of a function, by name.
class Scope {
 public:
  /// A subgraph's scope lies within that of its node.
  explicit Scope(Scope* outer = nullptr) : outer_(outer) {}

  /// `make` runs at the first use, if there is one. That is also when an output that cannot be computed fails.
  void defineLazily(const std::string& name, std::function<Value()> make);
  void define(const std::string& name, Value value) {
    defineLazily(name, [value] { return value; });
  }

  bool contains(const std::string& name) const { return entries_.contains(name); }
  Value get(const std::string& name);

 private:
  Scope* outer_;
  std::unordered_map<std::string, std::variant<Value, std::function<Value()>>> entries_;
};

/// Lowers nodes: by the operator's own lowering, or else by the body of the function that the model or ONNX defines.
class NodeImporter {
 public:
  NodeImporter(const ::onnx::ModelProto& model, Builder& graph, TensorReader& tensors, Placements& placements,
               const std::vector<std::string>& float32OpTypes, Assumptions& assumptions,
               int64_t mostUnrolled = Unrolling::kMostForChip);

  /// Names every operator among the nodes that has neither.
  void refuseUnsupported(std::span<const ::onnx::NodeProto* const> nodes, const Opsets& opsets) const;

  void import(const ::onnx::NodeProto& node, const Opsets& opsets, Scope& scope);

  /// For what is lowered at the graph's own inputs and outputs.
  OnnxNode boundary() { return {graph_, provenance_, 0, {}, 0, {}}; }

  /// If set, it sees each constant input of each node whose results are not all constant.
  std::function<void(const std::string& node, const Constant& constant)> onConstantUse;

 private:
  using Arguments = std::vector<std::optional<Value>>;
  using Attributes = std::map<std::string, const ::onnx::AttributeProto*>;

  bool isSequence(Value value) const { return provenance_.sequences.contains(value); }
  const ::onnx::FunctionProto* localFunction(const ::onnx::NodeProto& node) const;
  std::vector<Value> lower(const ::onnx::NodeProto& node, const Opsets& opsets, const Arguments& inputs, Scope& scope);
  std::vector<Value> lowerOwn(const ::onnx::NodeProto& node, const Opsets& opsets, Arguments inputs, Scope& scope);
  std::vector<Value> callSubgraph(const ::onnx::GraphProto& body, const std::vector<Value>& inputs,
                                  const Opsets& opsets, Scope& outer);
  void countExpansion(int64_t nodes);
  std::vector<Value> expand(const ::onnx::NodeProto& node, const ::onnx::OpSchema& schema, const Opsets& opsets,
                            const Arguments& inputs);
  std::vector<Value> call(const ::onnx::FunctionProto& function, const ::onnx::NodeProto& node, Attributes defaults,
                          const Arguments& inputs);

  Builder& graph_;
  TensorReader& tensors_;
  Placements& placements_;
  const std::vector<std::string>& float32OpTypes_;
  std::map<std::tuple<std::string, std::string, std::string>, const ::onnx::FunctionProto*> functions_;
  std::vector<std::string> callers_;  // The names of the nodes whose functions are being expanded.
  std::map<const ::onnx::TensorProto*, Value> subgraphConstants_;
  Provenance provenance_;
  int64_t expandedNodes_ = 0;
  std::size_t depth_ = 0;  // Of functions and subgraphs.
};

}  // namespace poprt::compiler::onnx
