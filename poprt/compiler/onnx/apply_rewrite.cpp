#include "poprt/compiler/onnx/apply_rewrite.hpp"

#include <unordered_map>
#include <unordered_set>

#include "poprt/compiler/onnx/node_order.hpp"
#include "runtime/program/custom_operators.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt {

namespace plugin {

struct Graph::State {
  const std::vector<std::string>& outputs;
  const compiler::onnx::TensorProbe& probe;
  std::vector<Node> nodes;
  std::unordered_map<std::string, std::size_t> producers;
  std::unordered_set<std::string> names;
  std::vector<::onnx::TensorProto> added;
};

const std::vector<Node>& Graph::nodes() const { return state_->nodes; }
const std::vector<std::string>& Graph::outputs() const { return state_->outputs; }

const Node* Graph::producerOf(const std::string& tensor) const {
  const auto found = state_->producers.find(tensor);
  return found == state_->producers.end() ? nullptr : &state_->nodes[found->second];
}

std::optional<popef::TensorInfo> Graph::typeOf(const std::string& tensor) const {
  const compiler::Node* node = state_->probe(tensor);
  return node == nullptr ? std::nullopt : std::optional(node->type.info());
}

std::optional<Constant> Graph::valueOf(const std::string& tensor) const {
  const compiler::Node* node = state_->probe(tensor);
  if (node == nullptr || node->constant() == nullptr) return std::nullopt;
  Constant value{node->type.info(), std::string(node->type.info().sizeInBytes(), '\0')};
  packElements(node->type, node->constant()->evaluate().data(), value.data.data());
  return value;
}

std::string Graph::newName(const std::string& hint) {
  std::string name = formatted("{}/{}", hint, state_->names.size());
  while (!state_->names.insert(name).second) name += '_';
  return name;
}

std::string Graph::addConstant(const Constant& constant) {
  ::onnx::TensorProto& tensor = state_->added.emplace_back();
  tensor.set_name(newName("constant"));
  tensor.set_data_type(static_cast<int>(constant.info.dataType()));
  for (const int64_t size : constant.info.shape()) tensor.add_dims(size);
  tensor.set_raw_data(constant.data);
  return tensor.name();
}

}  // namespace plugin

namespace compiler::onnx {

namespace {

using ::onnx::AttributeProto;

std::optional<plugin::Attribute> valueOf(const AttributeProto& attribute) {
  switch (attribute.type()) {
    case AttributeProto::INT: return attribute.i();
    case AttributeProto::FLOAT: return attribute.f();
    case AttributeProto::STRING: return attribute.s();
    case AttributeProto::INTS: return Shape(attribute.ints().begin(), attribute.ints().end());
    case AttributeProto::FLOATS: return std::vector(attribute.floats().begin(), attribute.floats().end());
    default: return std::nullopt;
  }
}

struct AttributeWriter {
  AttributeProto::AttributeType operator()(int64_t value) const {
    proto.set_i(value);
    return AttributeProto::INT;
  }
  AttributeProto::AttributeType operator()(float value) const {
    proto.set_f(value);
    return AttributeProto::FLOAT;
  }
  AttributeProto::AttributeType operator()(const std::string& value) const {
    proto.set_s(value);
    return AttributeProto::STRING;
  }
  AttributeProto::AttributeType operator()(const Shape& values) const {
    proto.mutable_ints()->Add(values.begin(), values.end());
    return AttributeProto::INTS;
  }
  AttributeProto::AttributeType operator()(const std::vector<float>& values) const {
    proto.mutable_floats()->Add(values.begin(), values.end());
    return AttributeProto::FLOATS;
  }

  AttributeProto& proto;
};

plugin::Node fromProto(const ::onnx::NodeProto& proto) {
  plugin::Node node{proto.op_type(),
                    {proto.input().begin(), proto.input().end()},
                    {proto.output().begin(), proto.output().end()},
                    {},
                    proto.domain(),
                    proto.name()};
  const auto rest = std::make_shared<::onnx::NodeProto>();
  rest->set_overload(proto.overload());
  for (const AttributeProto& attribute : proto.attribute()) {
    if (const std::optional<plugin::Attribute> value = valueOf(attribute)) {
      node.attributes[attribute.name()] = *value;
    } else {
      *rest->add_attribute() = attribute;
    }
  }
  node.source = rest;
  return node;
}

void toProto(const plugin::Node& node, ::onnx::NodeProto& proto) {
  if (node.source) proto = *static_cast<const ::onnx::NodeProto*>(node.source.get());
  proto.set_op_type(node.type);
  proto.set_domain(node.domain);
  proto.set_name(node.name);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    attribute.set_type(std::visit(AttributeWriter{attribute}, value));
  }
}

}  // namespace

void applyRewrite(const Rewrite& rewrite, const std::vector<std::string>& outputs, const TensorProbe& probe,
                  OnnxFile& file) {
  ::onnx::GraphProto& source = *file.proto.mutable_graph();
  plugin::Graph::State state{outputs, probe};
  for (const ::onnx::ValueInfoProto& input : source.input()) state.names.insert(input.name());
  for (const ::onnx::TensorProto& initializer : source.initializer()) state.names.insert(initializer.name());
  for (const ::onnx::NodeProto* node : nodesNeededFor(source, outputs)) {
    for (const std::string& output : node->output()) {
      if (!output.empty()) state.producers[output] = state.nodes.size();
      state.names.insert(output);
    }
    state.nodes.push_back(fromProto(*node));
  }

  plugin::Graph graph(state);
  const std::vector<plugin::Node> nodes = callPlugin(rewrite.label, [&] { return rewrite.run(graph); });
  source.clear_node();
  for (const plugin::Node& node : nodes) toProto(node, *source.add_node());
  for (::onnx::TensorProto& tensor : state.added) *source.add_initializer() = std::move(tensor);
  file.rawData.resize(source.initializer_size());
}

}  // namespace compiler::onnx

}  // namespace poprt
