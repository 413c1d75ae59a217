#include "poprt/compiler/onnx/node_order.hpp"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "runtime/base/fail.hpp"

namespace poprt::compiler::onnx {

std::vector<std::string> namesReadBy(const ::onnx::NodeProto& node) {  // NOLINT(misc-no-recursion): Protobuf bounds it.
  std::vector<std::string> names(node.input().begin(), node.input().end());
  for (const ::onnx::AttributeProto& attribute : node.attribute()) {
    const ::onnx::GraphProto& body = attribute.g();
    std::unordered_set<std::string> own;
    std::vector<std::string> read;
    for (const ::onnx::ValueInfoProto& input : body.input()) own.insert(input.name());
    for (const ::onnx::TensorProto& initializer : body.initializer()) own.insert(initializer.name());
    for (const ::onnx::SparseTensorProto& sparse : body.sparse_initializer()) own.insert(sparse.values().name());
    for (const ::onnx::ValueInfoProto& output : body.output()) read.push_back(output.name());
    for (const ::onnx::NodeProto& inner : body.node()) {
      own.insert(inner.output().begin(), inner.output().end());
      std::ranges::move(namesReadBy(inner), std::back_inserter(read));
    }
    std::ranges::copy_if(read, std::back_inserter(names), [&](const std::string& name) { return !own.contains(name); });
  }
  return names;
}

std::vector<const ::onnx::NodeProto*> nodesNeededFor(const ::onnx::GraphProto& graph,
                                                     const std::vector<std::string>& outputs) {
  std::unordered_map<std::string_view, int> producers;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& name : graph.node(index).output()) {
      if (!name.empty() && !producers.emplace(name, index).second) fail("tensor '{}' is defined twice", name);
    }
  }

  // Walk back from the outputs, noting who waits for whom.
  struct Links {
    bool needed = false;
    int waitingFor = 0;
    std::vector<int> readers;
  };
  std::vector<Links> links(graph.node_size());
  std::vector<int> needed;
  const auto need = [&](const std::string& name) -> Links* {
    const auto producer = producers.find(name);
    if (producer == producers.end()) return nullptr;
    if (!std::exchange(links[producer->second].needed, true)) needed.push_back(producer->second);
    return &links[producer->second];
  };
  for (const std::string& name : outputs) need(name);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (std::size_t next = 0; next < needed.size(); ++next) {  // NOLINT(modernize-loop-convert): `needed` grows.
    const int index = needed[next];
    for (const std::string& name : namesReadBy(graph.node(index))) {
      if (Links* producer = need(name)) {
        producer->readers.push_back(index);
        ++links[index].waitingFor;
      }
    }
    if (links[index].waitingFor == 0) ready.push(index);
  }

  std::vector<const ::onnx::NodeProto*> order;
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    order.push_back(&graph.node(index));
    for (const int reader : links[index].readers) {
      if (--links[reader].waitingFor == 0) ready.push(reader);
    }
  }
  for (const int index : needed) {
    if (links[index].waitingFor > 0) fail("node '{}' depends on a cycle in the graph", displayName(graph.node(index)));
  }
  return order;
}

std::vector<const ::onnx::ValueInfoProto*> inputsOf(const ::onnx::GraphProto& graph) {
  std::unordered_set<std::string_view> initializers;
  for (const ::onnx::TensorProto& initializer : graph.initializer()) initializers.insert(initializer.name());
  for (const ::onnx::SparseTensorProto& sparse : graph.sparse_initializer())
    initializers.insert(sparse.values().name());
  std::vector<const ::onnx::ValueInfoProto*> inputs;
  for (const ::onnx::ValueInfoProto& input : graph.input()) {
    if (!initializers.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

std::string displayName(const ::onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

std::optional<std::vector<DeclaredDimension>> declaredShapeOf(const ::onnx::ValueInfoProto& tensor) {
  const ::onnx::TypeProto* type = &tensor.type();
  if (type->has_optional_type()) type = &type->optional_type().elem_type();
  if (type->has_sequence_type()) type = &type->sequence_type().elem_type();
  std::vector<DeclaredDimension> shape;
  if (type->has_map_type()) return shape;
  if (!type->tensor_type().has_shape()) return std::nullopt;
  for (const auto& dimension : type->tensor_type().shape().dim()) {
    const bool fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;  // Some exporters write -1.
    shape.emplace_back(fixed ? std::optional(dimension.dim_value()) : std::nullopt, dimension.dim_param());
  }
  return shape;
}

}  // namespace poprt::compiler::onnx
