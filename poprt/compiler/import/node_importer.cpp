#include "poprt/compiler/import/node_importer.hpp"

#include <onnx/defs/schema.h>

#include "poprt/compiler/import/node_order.hpp"
#include "poprt/compiler/import/operators/registry.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler {
namespace {

constexpr std::size_t kMaxCallDepth = 64;
constexpr int64_t kMaxExpandedNodes = 1'000'000;

std::string domainOf(const std::string& written) { return written == "ai.onnx" ? "" : written; }

/// Such an operator has no schema, and models use it without importing its domain.
bool isForeignWithLowering(const onnx::NodeProto& node) {
  return !domainOf(node.domain()).empty() && findLowering(operatorName(node));
}

/// Null unless the node is one of ONNX's standard operators, and can be lowered or expanded.
const onnx::OpSchema* usableSchema(const onnx::NodeProto& node, const Opsets& opsets) {
  const auto opset = opsets.find("");
  if (!domainOf(node.domain()).empty() || opset == opsets.end()) return nullptr;
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset->second);
  if (schema == nullptr) return nullptr;
  return findLowering(node.op_type()) || schema->HasFunction() || schema->HasContextDependentFunction() ? schema
                                                                                                        : nullptr;
}

/// An operator may have a body for each of several opsets. All mean the same, so one for a later opset will do.
int bodyVersion(const std::vector<int>& versions, int opset) {
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? *later : *std::prev(later);
}

/// Looks into ONNX's own bodies too, except those that depend on the types of a node's inputs.
// NOLINTNEXTLINE(misc-no-recursion): ONNX's do not recur.
bool isSupported(const onnx::NodeProto& node, const Opsets& opsets) {
  const onnx::OpSchema* schema = usableSchema(node, opsets);
  if (schema == nullptr || findLowering(node.op_type()) || !schema->HasFunction()) return schema != nullptr;
  const int version = bodyVersion(schema->function_opset_versions(), opsets.at(""));
  const Opsets inner = {{"", std::max(version, opsets.at(""))}};
  bool supported = true;
  for (const onnx::NodeProto& step : schema->GetFunction(version)->node())
    supported = supported && isSupported(step, inner);
  return supported;
}

OnnxNode::Attribute convert(const onnx::AttributeProto& attribute, TensorReader& tensors) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: return attribute.i();
    case onnx::AttributeProto::FLOAT: return attribute.f();
    case onnx::AttributeProto::STRING: return attribute.s();
    case onnx::AttributeProto::INTS: return Shape(attribute.ints().begin(), attribute.ints().end());
    case onnx::AttributeProto::FLOATS: return std::vector(attribute.floats().begin(), attribute.floats().end());
    case onnx::AttributeProto::TENSOR: return tensors.read(attribute.t());
    default: fail("attribute '{}' is of a kind that is not supported", attribute.name());
  }
}

onnx::TypeProto toProto(const TensorType& type) {
  onnx::TypeProto proto;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int>(type.element));
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const int64_t size : type.shape) shape.add_dim()->set_dim_value(size);
  return proto;
}

/// libonnx reports a bad node with exceptions of its own.
void askOnnx(const auto& question) {
  try {
    question();
  } catch (const std::runtime_error& error) {
    fail("{}", error.what());
  }
}

}  // namespace

std::string operatorName(const onnx::NodeProto& node) {
  return domainOf(node.domain()).empty() ? node.op_type() : node.domain() + "::" + node.op_type();
}

Opsets opsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  Opsets opsets;
  for (const onnx::OperatorSetIdProto& import : imports) {
    const std::string domain = domainOf(import.domain());
    if (domain.empty() && (import.version() < 1 || import.version() > newest)) {
      fail("opset {} is not supported; the newest is {}", import.version(), newest);
    }
    opsets[domain] = static_cast<int>(import.version());
  }
  return opsets;
}

void Scope::defineLazily(const std::string& name, std::function<Value()> make) {
  if (contains(name)) fail("tensor '{}' is defined twice", name);
  entries_[name] = std::move(make);
}

Value Scope::get(const std::string& name) {
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) fail("tensor '{}' is used but never defined", name);
  if (const auto* make = std::get_if<std::function<Value()>>(&entry->second)) entry->second = (*make)();
  return std::get<Value>(entry->second);
}

NodeImporter::NodeImporter(const onnx::ModelProto& model, Builder& graph, TensorReader& tensors,
                           const std::vector<std::string>& float32OpTypes)
    : graph_(graph), tensors_(tensors), float32OpTypes_(float32OpTypes) {
  std::set<std::string> functionNames;
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_[{domainOf(function.domain()), function.name(), function.overload()}] = &function;
    functionNames.insert(function.name());
  }
  for (const std::string& opType : float32OpTypes) {
    if (onnx::OpSchemaRegistry::Schema(opType) == nullptr && !functionNames.contains(opType)) {
      fail("--fp16_skip_op_types (fp16SkipOpTypes) names '{}', which is not an ONNX operator", opType);
    }
  }
}

const onnx::FunctionProto* NodeImporter::localFunction(const onnx::NodeProto& node) const {
  const auto found = functions_.find({domainOf(node.domain()), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

void NodeImporter::refuseUnsupported(std::span<const onnx::NodeProto* const> nodes, const Opsets& opsets) const {
  std::map<std::string, std::string> unsupported;  // Each operator, and the first node that uses it.
  std::set<const onnx::FunctionProto*> seen;
  std::vector<const onnx::FunctionProto*> pending;
  const auto check = [&](const onnx::NodeProto& node, const Opsets& versions) {
    if (const onnx::FunctionProto* function = localFunction(node)) {
      if (seen.insert(function).second) pending.push_back(function);
    } else if (!isForeignWithLowering(node) && !isSupported(node, versions)) {
      unsupported.try_emplace(operatorName(node), displayName(node));
    }
  };
  for (const onnx::NodeProto* node : nodes) check(*node, opsets);
  while (!pending.empty()) {
    const onnx::FunctionProto& function = *pending.back();
    pending.pop_back();
    const Opsets versions = opsetsOf(function.opset_import());
    for (const onnx::NodeProto& node : function.node()) check(node, versions);
  }
  if (unsupported.empty()) return;
  fail("unsupported operators: {}", join(unsupported, ", ", [](const auto& entry) {
         return formatted("{} (node '{}')", entry.first, entry.second);
       }));
}

// NOLINTBEGIN(misc-no-recursion): functions call functions, to kMaxCallDepth.

void NodeImporter::import(const onnx::NodeProto& node, const Opsets& opsets, Scope& scope) {
  const std::string where = formatted("node '{}' ({})", displayName(node), operatorName(node));
  withContext([&]() -> const std::string& { return where; },
              [&] {
                Arguments inputs;
                for (const std::string& name : node.input()) {
                  inputs.push_back(name.empty() ? std::nullopt : std::optional(scope.get(name)));
                }
                graph_.setName(callers_.empty() ? displayName(node) : callers_.front());
                const bool callerKeeps = graph_.keepsFloat32();
                graph_.setKeepsFloat32(callerKeeps || std::ranges::count(float32OpTypes_, node.op_type()) > 0);
                const std::vector<Value> results = lower(node, opsets, inputs);
                graph_.setKeepsFloat32(callerKeeps);
                const auto isConstant = [&](Value value) { return graph_[value].constant() != nullptr; };
                if (onConstantUse && !std::ranges::all_of(results, isConstant)) {
                  for (const std::optional<Value>& input : inputs) {
                    if (input && isConstant(*input)) onConstantUse(displayName(node), *graph_[*input].constant());
                  }
                }
                for (int index = 0; index < node.output_size(); ++index) {
                  const std::string& name = node.output(index);
                  if (name.empty()) continue;
                  if (index < std::ssize(results)) {
                    scope.define(name, results[index]);
                  } else {
                    scope.defineLazily(name,
                                       [=]() -> Value { fail("output {} of {} is not supported", index, where); });
                  }
                }
              });
}

std::vector<Value> NodeImporter::lower(const onnx::NodeProto& node, const Opsets& opsets, const Arguments& inputs) {
  if (const onnx::FunctionProto* function = localFunction(node)) {
    Attributes defaults;
    for (const onnx::AttributeProto& attribute : function->attribute_proto()) defaults[attribute.name()] = &attribute;
    return call(*function, node, defaults, inputs);
  }

  const Lowering lowering = findLowering(operatorName(node));
  const int opset = opsets.contains("") ? opsets.at("") : 0;
  if (!isForeignWithLowering(node)) {
    const onnx::OpSchema* schema = usableSchema(node, opsets);
    if (schema == nullptr) fail("the operator is not supported");
    askOnnx([&] { schema->Verify(node); });
    if (!lowering) return expand(node, *schema, opset, inputs);
  }

  std::map<std::string, OnnxNode::Attribute, std::less<>> attributes;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    attributes.emplace(attribute.name(), convert(attribute, tensors_));
  }
  OnnxNode view(graph_, opset, inputs, node.output_size(), std::move(attributes));
  std::vector<Value> results = lowering(view).values;
  view.refuseUnreadAttributes();
  return results;
}

std::vector<Value> NodeImporter::expand(const onnx::NodeProto& node, const onnx::OpSchema& schema, int opset,
                                        const Arguments& inputs) {
  onnx::FunctionProto body;
  askOnnx([&] {
    if (schema.HasFunction()) {
      body = *schema.GetFunction(bodyVersion(schema.function_opset_versions(), opset));
      return;
    }
    std::vector<onnx::TypeProto> types;
    for (const auto& input : inputs) types.push_back(input ? toProto(graph_.typeOf(*input)) : onnx::TypeProto());
    const int version = bodyVersion(schema.context_dependent_function_opset_versions(), opset);
    if (!schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node, types), body, version)) {
      fail("ONNX defines no body for these inputs and attributes");
    }
  });
  if (body.opset_import().empty()) body.add_opset_import()->set_version(opset);

  Attributes defaults;
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type()) defaults[name] = &attribute.default_value;
  }
  return call(body, node, defaults, inputs);
}

std::vector<Value> NodeImporter::call(const onnx::FunctionProto& function, const onnx::NodeProto& node,
                                      Attributes defaults, const Arguments& inputs) {
  if (callers_.size() >= kMaxCallDepth) fail("functions are nested past the limit of {}", kMaxCallDepth);
  expandedNodes_ += function.node_size();
  if (expandedNodes_ > kMaxExpandedNodes) fail("functions expand past the limit of {} nodes", kMaxExpandedNodes);
  if (std::ssize(inputs) > function.input_size()) fail("the function takes only {} inputs", function.input_size());

  Attributes attributes = std::move(defaults);
  for (const onnx::AttributeProto& attribute : node.attribute()) attributes[attribute.name()] = &attribute;
  Scope scope;
  std::set<std::string> absent;
  for (int index = 0; index < function.input_size(); ++index) {
    if (const std::optional<Value> input = index < std::ssize(inputs) ? inputs[index] : std::nullopt) {
      scope.define(function.input(index), *input);
    } else {
      absent.insert(function.input(index));
    }
  }

  const Opsets opsets = opsetsOf(function.opset_import());
  callers_.push_back(displayName(node));
  for (const onnx::NodeProto& written : function.node()) {
    onnx::NodeProto bound = written;
    for (std::string& name : *bound.mutable_input()) {
      if (absent.contains(name)) name.clear();
    }
    bound.clear_attribute();
    for (const onnx::AttributeProto& attribute : written.attribute()) {
      const onnx::AttributeProto* value =
          attribute.ref_attr_name().empty() ? &attribute : attributes[attribute.ref_attr_name()];
      if (value != nullptr) (*bound.add_attribute() = *value).set_name(attribute.name());
    }
    import(bound, opsets, scope);
  }
  callers_.pop_back();

  std::vector<Value> results;
  for (int index = 0; index < std::min(function.output_size(), node.output_size()); ++index) {
    // What stands in for an output that the caller leaves out is never looked at.
    results.push_back(node.output(index).empty() ? Value() : scope.get(function.output(index)));
  }
  return results;
}

// NOLINTEND(misc-no-recursion)

}  // namespace poprt::compiler
