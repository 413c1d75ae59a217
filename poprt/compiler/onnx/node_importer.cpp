#include "poprt/compiler/onnx/node_importer.hpp"

#include <onnx/defs/schema.h>

#include "poprt/compiler/onnx/node_order.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

constexpr std::size_t kMaxCallDepth = 64;
constexpr int64_t kMaxExpandedNodes = 1'000'000;

std::string domainOf(const std::string& written) { return written == "ai.onnx" ? "" : written; }

/// Such an operator has no schema, and models use it without importing its domain.
bool isForeignWithLowering(const ::onnx::NodeProto& node) {
  const std::string name = operatorName(node);
  return (!domainOf(node.domain()).empty() || traitsOf(name).mayLackSchema) && findLowering(name);
}

/// Null unless the node is one of ONNX's standard or previewed operators, and can be lowered or expanded.
const ::onnx::OpSchema* usableSchema(const ::onnx::NodeProto& node, const Opsets& opsets) {
  const std::string domain = domainOf(node.domain());
  const auto opset = opsets.find(domain);
  if ((!domain.empty() && domain != ::onnx::AI_ONNX_PREVIEW_DOMAIN) || opset == opsets.end()) return nullptr;
  const ::onnx::OpSchema* schema = ::onnx::OpSchemaRegistry::Schema(node.op_type(), opset->second, domain);
  if (schema == nullptr) return nullptr;
  return findLowering(operatorName(node)) || schema->HasFunction() || schema->HasContextDependentFunction() ? schema
                                                                                                            : nullptr;
}

/// An operator may have a body for each of several opsets. All mean the same, so one for a later opset will do.
int bodyVersion(const std::vector<int>& versions, int opset) {
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? *later : *std::prev(later);
}

OnnxNode::Attribute convert(const ::onnx::AttributeProto& attribute, TensorReader& tensors) {
  switch (attribute.type()) {
    case ::onnx::AttributeProto::INT: return attribute.i();
    case ::onnx::AttributeProto::FLOAT: return attribute.f();
    case ::onnx::AttributeProto::STRING: return attribute.s();
    case ::onnx::AttributeProto::INTS: return Shape(attribute.ints().begin(), attribute.ints().end());
    case ::onnx::AttributeProto::FLOATS: return std::vector(attribute.floats().begin(), attribute.floats().end());
    case ::onnx::AttributeProto::STRINGS: return std::vector(attribute.strings().begin(), attribute.strings().end());
    case ::onnx::AttributeProto::TENSOR:
      if (std::optional<StringArray> strings = stringsIn(attribute.t())) return std::move(*strings);
      return tensors.read(attribute.t());
    case ::onnx::AttributeProto::SPARSE_TENSOR: return tensors.read(attribute.sparse_tensor());
    case ::onnx::AttributeProto::TYPE_PROTO: return TypeAttribute();
    default: fail("attribute '{}' is of a kind that is not supported", attribute.name());
  }
}

::onnx::TypeProto toProto(const TensorType& type) {
  ::onnx::TypeProto proto;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int>(type.element));
  ::onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const int64_t size : type.shape.withOpenAsMinusOne()) {
    ::onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if (size >= 0) dimension.set_dim_value(size);
  }
  return proto;
}

/// Gives a node of a function, and those of its subgraphs, the caller's attributes and leaves out its absent inputs.
// NOLINTNEXTLINE(misc-no-recursion): Protobuf bounds the nesting.
void bindToCaller(::onnx::NodeProto& node, const std::map<std::string, const ::onnx::AttributeProto*>& given,
                  const std::set<std::string>& absent) {
  for (std::string& name : *node.mutable_input()) {
    if (absent.contains(name)) name.clear();
  }
  google::protobuf::RepeatedPtrField<::onnx::AttributeProto> written;
  written.Swap(node.mutable_attribute());
  for (::onnx::AttributeProto& attribute : written) {
    if (const auto value = given.find(attribute.ref_attr_name()); value != given.end()) {
      (*node.add_attribute() = *value->second).set_name(attribute.name());
    } else if (attribute.ref_attr_name().empty()) {
      for (int index = 0; index < attribute.g().node_size(); ++index)
        bindToCaller(*attribute.mutable_g()->mutable_node(index), given, absent);
      *node.add_attribute() = std::move(attribute);
    }
  }
}

/// Casts the 16-bit inputs that the operator computes with in float32. Returns the type that its float32 results must
/// then be rounded to.
DataType widenInputs(Builder& graph, const OperatorTraits& traits, std::vector<std::optional<Value>>& inputs) {
  std::optional<DataType> narrow;
  bool resultsAreFloat32 = false;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index]) continue;
    const DataType element = graph.typeOf(*inputs[index]).element;
    if (index == traits.inputWithResultType) resultsAreFloat32 = element == DataType::F32;
    if ((element == DataType::BF16 && !traits.handlesBfloat16) || (element == DataType::F16 && traits.widensFloat16)) {
      inputs[index] = graph.cast(*inputs[index], DataType::F32);
      narrow = narrow.value_or(element);
    }
  }
  return resultsAreFloat32 ? DataType::F32 : narrow.value_or(DataType::F32);
}

std::vector<int64_t> inputRanksOf(const ::onnx::GraphProto& body) {
  std::vector<int64_t> ranks;
  for (const ::onnx::ValueInfoProto* input : inputsOf(body))
    ranks.push_back(input->type().tensor_type().shape().dim_size());
  return ranks;
}

/// libonnx reports a bad node with exceptions of its own.
void askOnnx(const auto& question) {
  try {
    question();
  } catch (const std::logic_error& error) {
    fail("{}", error.what());
  } catch (const std::runtime_error& error) {
    fail("{}", error.what());
  }
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): ONNX's do not recur.
bool isSupported(const ::onnx::NodeProto& node, const Opsets& opsets) {
  const ::onnx::OpSchema* schema = usableSchema(node, opsets);
  if (schema == nullptr || findLowering(node.op_type()) || !schema->HasFunction()) return schema != nullptr;
  const int version = bodyVersion(schema->function_opset_versions(), opsets.at(schema->domain()));
  const Opsets inner = {{"", std::max(version, opsets.at(schema->domain()))}};
  bool supported = true;
  for (const ::onnx::NodeProto& step : schema->GetFunction(version)->node())
    supported = supported && isSupported(step, inner);
  return supported;
}

std::string operatorName(const ::onnx::NodeProto& node) {
  return domainOf(node.domain()).empty() ? node.op_type() : node.domain() + "::" + node.op_type();
}

Opsets opsetsOf(const google::protobuf::RepeatedPtrField<::onnx::OperatorSetIdProto>& imports) {
  const int newest = ::onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  Opsets opsets;
  for (const ::onnx::OperatorSetIdProto& import : imports) {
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
  Scope* owner = this;
  while (owner != nullptr && !owner->contains(name)) owner = owner->outer_;
  if (owner == nullptr) fail("tensor '{}' is used but never defined", name);
  const auto entry = owner->entries_.find(name);
  if (const auto* make = std::get_if<std::function<Value()>>(&entry->second)) entry->second = (*make)();
  return std::get<Value>(entry->second);
}

NodeImporter::NodeImporter(const ::onnx::ModelProto& model, Builder& graph, TensorReader& tensors,
                           Placements& placements, const std::vector<std::string>& float32OpTypes,
                           Assumptions& assumptions, int64_t mostUnrolled)
    : graph_(graph),
      tensors_(tensors),
      placements_(placements),
      float32OpTypes_(float32OpTypes),
      provenance_{assumptions, Unrolling(mostUnrolled)} {
  std::set<std::string> functionNames;
  for (const ::onnx::FunctionProto& function : model.functions()) {
    functions_[{domainOf(function.domain()), function.name(), function.overload()}] = &function;
    functionNames.insert(function.name());
  }
  for (const std::string& opType : float32OpTypes) {
    if (::onnx::OpSchemaRegistry::Schema(opType) == nullptr && !functionNames.contains(opType) &&
        !findLowering(opType) && !findLowering("com.microsoft::" + opType)) {
      fail("--fp16_skip_op_types (fp16SkipOpTypes) names '{}', which is not an ONNX operator", opType);
    }
  }
}

const ::onnx::FunctionProto* NodeImporter::localFunction(const ::onnx::NodeProto& node) const {
  const auto found = functions_.find({domainOf(node.domain()), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

void NodeImporter::refuseUnsupported(std::span<const ::onnx::NodeProto* const> nodes, const Opsets& opsets) const {
  std::map<std::string, std::string> unsupported;  // Each operator, and the first node that uses it.
  std::set<const ::onnx::FunctionProto*> seen;
  std::vector<const ::onnx::FunctionProto*> pending;
  const auto check = [&](const ::onnx::NodeProto& node, const Opsets& versions) {
    if (const ::onnx::FunctionProto* function = localFunction(node)) {
      if (seen.insert(function).second) pending.push_back(function);
    } else if (!isForeignWithLowering(node) && !isSupported(node, versions)) {
      unsupported.try_emplace(operatorName(node), inQuotes(displayName(node)));
    }
  };
  for (const ::onnx::NodeProto* node : nodes) check(*node, opsets);
  while (!pending.empty()) {
    const ::onnx::FunctionProto& function = *pending.back();
    pending.pop_back();
    const Opsets versions = opsetsOf(function.opset_import());
    for (const ::onnx::NodeProto& node : function.node()) check(node, versions);
  }
  if (unsupported.empty()) return;
  fail("unsupported operators: {}",
       join(unsupported, ", ", [](const auto& entry) { return formatted("{} (node {})", entry.first, entry.second); }));
}

// NOLINTBEGIN(misc-no-recursion): functions call functions, to kMaxCallDepth.

void NodeImporter::import(const ::onnx::NodeProto& node, const Opsets& opsets, Scope& scope) {
  const std::string where = formatted("node '{}' ({})", displayName(node), operatorName(node));
  withContext(
      [&]() -> const std::string& { return where; },
      [&] {
        Arguments inputs;
        for (const std::string& name : node.input()) {
          inputs.push_back(name.empty() ? std::nullopt : std::optional(scope.get(name)));
        }
        const std::vector<Value> results = [&] {
          const Builder::SavedSettings callers(graph_);
          graph_.setName(callers_.empty() ? displayName(node) : callers_.front());
          if (std::ranges::count(float32OpTypes_, node.op_type()) > 0) graph_.setKeepsFloat32(true);
          if (const std::optional<Placement> own = placements_.of(node)) graph_.setPlacement(own);
          return lower(node, opsets, inputs, scope);
        }();
        const auto isConstant = [&](Value value) { return value == kNoResult || graph_[value].constant() != nullptr; };
        if (onConstantUse && !std::ranges::all_of(results, isConstant)) {
          for (const std::optional<Value>& input : inputs) {
            if (input && isConstant(*input)) onConstantUse(displayName(node), *graph_[*input].constant());
          }
        }
        for (int index = 0; index < node.output_size(); ++index) {
          const std::string& name = node.output(index);
          if (name.empty()) continue;
          if (index < std::ssize(results) && results[index] != kNoResult) {
            scope.define(name, results[index]);
            if (depth_ == 0) graph_.label(results[index], name);
          } else {
            scope.defineLazily(name, [=]() -> Value { fail("output {} of {} is not supported", index, where); });
          }
        }
      });
}

std::vector<Value> NodeImporter::lower(const ::onnx::NodeProto& node, const Opsets& opsets, const Arguments& inputs,
                                       Scope& scope) {
  if (const ::onnx::FunctionProto* function = localFunction(node)) {
    Attributes defaults;
    for (const ::onnx::AttributeProto& attribute : function->attribute_proto()) defaults[attribute.name()] = &attribute;
    return call(*function, node, defaults, inputs);
  }

  if (isForeignWithLowering(node)) return lowerOwn(node, opsets, inputs, scope);
  const ::onnx::OpSchema* schema = usableSchema(node, opsets);
  if (schema == nullptr) fail("the operator is not supported");
  if (!schema->Deprecated() || !findLowering(node.op_type())) askOnnx([&] { schema->Verify(node); });
  return findLowering(node.op_type()) ? lowerOwn(node, opsets, inputs, scope) : expand(node, *schema, opsets, inputs);
}

std::vector<Value> NodeImporter::lowerOwn(const ::onnx::NodeProto& node, const Opsets& opsets, Arguments inputs,
                                          Scope& scope) {
  const OperatorTraits traits = traitsOf(operatorName(node));
  std::map<std::string, OnnxNode::Attribute, std::less<>> attributes;
  for (const ::onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == "consumed_inputs") continue;  // Before opset 6, a hint about memory.
    if (attribute.name().starts_with("__")) continue;     // ONNX leaves such names to tools. Placements reads ours.
    const auto call = [&](const std::vector<Value>& arguments) {
      return callSubgraph(attribute.g(), arguments, opsets, scope);
    };
    attributes.emplace(attribute.name(), attribute.type() == ::onnx::AttributeProto::GRAPH
                                             ? Subgraph{call, inputRanksOf(attribute.g())}
                                             : convert(attribute, tensors_));
  }

  for (const std::optional<Value> input : inputs) {
    if (!input) continue;
    if (isSequence(*input) && !traits.takesSequences) fail("it does not take a sequence");
    if (provenance_.bundles.contains(*input) && !traits.takesBundles)
      fail("it does not take a map or an optional sequence");
    if (graph_.typeOf(*input).element == DataType::STRING && !traits.takesStrings) fail("it does not take strings");
  }
  const DataType resultType = widenInputs(graph_, traits, inputs);
  OnnxNode view(graph_, provenance_, opsets.contains("") ? opsets.at("") : 0, std::move(inputs), node.output_size(),
                std::move(attributes));
  std::vector<Value> results = findLowering(operatorName(node))(view).values;
  view.refuseUnreadAttributes();
  for (Value& result : std::span(results).first(std::min(traits.resultsOfThatType, results.size()))) {
    if (result != kNoResult && graph_.typeOf(result).element == DataType::F32) result = graph_.cast(result, resultType);
  }
  return results;
}

void NodeImporter::countExpansion(int64_t nodes) {
  if (depth_ >= kMaxCallDepth) fail("functions and subgraphs are nested past the limit of {}", kMaxCallDepth);
  expandedNodes_ += nodes;
  if (expandedNodes_ > kMaxExpandedNodes)
    fail("functions and loops expand past the limit of {} nodes", kMaxExpandedNodes);
}

std::vector<Value> NodeImporter::callSubgraph(const ::onnx::GraphProto& body, const std::vector<Value>& inputs,
                                              const Opsets& opsets, Scope& outer) {
  countExpansion(1 + body.node_size() + body.initializer_size());
  const std::vector<const ::onnx::ValueInfoProto*> parameters = inputsOf(body);
  if (parameters.size() != inputs.size())
    fail("its subgraph takes {} inputs, not {}", parameters.size(), inputs.size());
  Scope scope(&outer);
  for (std::size_t index = 0; index < inputs.size(); ++index) scope.define(parameters[index]->name(), inputs[index]);
  for (const ::onnx::TensorProto& initializer : body.initializer()) {
    if (const std::optional<StringArray> strings = stringsIn(initializer)) {
      scope.define(initializer.name(), provenance_.text.add(graph_, *strings));
      continue;
    }
    // Read once, however often a loop's body is lowered.
    auto entry = subgraphConstants_.find(&initializer);
    const Value value = entry != subgraphConstants_.end() ? entry->second : graph_.constant(tensors_.read(initializer));
    if (callers_.empty())
      subgraphConstants_.emplace(&initializer, value);  // A function's nodes are short-lived copies.
    scope.define(initializer.name(), value);
  }
  for (const ::onnx::SparseTensorProto& sparse : body.sparse_initializer()) {
    scope.defineLazily(sparse.values().name(), [this, &sparse] { return graph_.constant(tensors_.read(sparse)); });
  }

  std::vector<std::string> outputs;
  for (const ::onnx::ValueInfoProto& output : body.output()) outputs.push_back(output.name());
  const Restorer outerDepth(depth_);
  ++depth_;
  for (const ::onnx::NodeProto* node : nodesNeededFor(body, outputs)) import(*node, opsets, scope);
  std::vector<Value> results;
  results.reserve(outputs.size());
  for (const std::string& output : outputs) {
    if (provenance_.bundles.contains(results.emplace_back(scope.get(output))))
      fail("its subgraph gives a map or an optional sequence, which is not supported");
  }
  return results;
}

std::vector<Value> NodeImporter::expand(const ::onnx::NodeProto& node, const ::onnx::OpSchema& schema,
                                        const Opsets& opsets, const Arguments& inputs) {
  const int opset = opsets.at(schema.domain());
  ::onnx::FunctionProto body;
  askOnnx([&] {
    if (schema.HasFunction()) {
      body = *schema.GetFunction(bodyVersion(schema.function_opset_versions(), opset));
      return;
    }
    std::vector<::onnx::TypeProto> types;
    for (const auto& input : inputs) {
      types.push_back(input ? toProto(graph_.typeOf(*input)) : ::onnx::TypeProto());
      if (input && isSequence(*input)) types.back().mutable_sequence_type();
    }
    const int version = bodyVersion(schema.context_dependent_function_opset_versions(), opset);
    if (!schema.BuildContextDependentFunction(::onnx::FunctionBodyBuildContextImpl(node, types), body, version)) {
      fail("ONNX defines no body for these inputs and attributes");
    }
  });
  if (opsets.contains("") && !opsetsOf(body.opset_import()).contains(""))
    body.add_opset_import()->set_version(opsets.at(""));

  Attributes defaults;
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type()) defaults[name] = &attribute.default_value;
  }
  return call(body, node, defaults, inputs);
}

std::vector<Value> NodeImporter::call(const ::onnx::FunctionProto& function, const ::onnx::NodeProto& node,
                                      Attributes defaults, const Arguments& inputs) {
  countExpansion(function.node_size());
  if (std::ssize(inputs) > function.input_size()) fail("the function takes only {} inputs", function.input_size());

  Attributes attributes = std::move(defaults);
  for (const ::onnx::AttributeProto& attribute : node.attribute()) attributes[attribute.name()] = &attribute;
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
  const Restorer outerCallers(callers_);
  const Restorer outerDepth(depth_);
  callers_.push_back(displayName(node));
  ++depth_;
  for (::onnx::NodeProto step : function.node()) {
    bindToCaller(step, attributes, absent);
    import(step, opsets, scope);
  }

  std::vector<Value> results;
  for (int index = 0; index < std::min(function.output_size(), node.output_size()); ++index) {
    results.push_back(node.output(index).empty() ? kNoResult : scope.get(function.output(index)));
  }
  return results;
}

// NOLINTEND(misc-no-recursion)

}  // namespace poprt::compiler::onnx
