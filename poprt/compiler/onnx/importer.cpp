#include "poprt/compiler/onnx/importer.hpp"

#include <unordered_set>

#include "poprt/compiler/onnx/apply_rewrite.hpp"
#include "poprt/compiler/onnx/bound_number.hpp"
#include "poprt/compiler/onnx/description.hpp"
#include "poprt/compiler/onnx/input_shapes.hpp"
#include "poprt/compiler/onnx/node_importer.hpp"
#include "poprt/compiler/onnx/node_order.hpp"
#include "poprt/compiler/onnx/onnx_file.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "poprt/compiler/onnx/search_assumptions.hpp"
#include "poprt/compiler/onnx/value_parts.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

std::vector<DeclaredInput> declarationsOf(const std::vector<const ::onnx::ValueInfoProto*>& inputs) {
  std::vector<DeclaredInput> declared;
  declared.reserve(inputs.size());
  for (const ::onnx::ValueInfoProto* input : inputs) declared.push_back({input->name(), declaredShapeOf(*input)});
  return declared;
}

void refuseNamesOfParts(const std::vector<popef::ValueInfo>& values) {
  std::unordered_set<std::string_view> withParts;
  for (const popef::ValueInfo& value : values) {
    if (value.hasParts()) withParts.insert(value.name);
  }
  for (const popef::ValueInfo& value : values) {
    const std::string owner = value.name.substr(0, value.name.rfind(':'));
    const auto isPart = [&](const char* role) { return value.name == owner + ':' + role; };
    if (withParts.contains(owner) &&
        std::ranges::any_of(std::array{"elements", "shapes", "keys", "present", "text"}, isPart))
      fail("'{}' has the name of a part of '{}'; rename one", value.name, owner);
  }
}

class ModelImporter {
 public:
  /// With no limit on unrolling, the graph may have control steps instead.
  ModelImporter(const OnnxFile& file, const CompilerOptions& options, OpenAxes openAxes, Assumptions& assumptions,
                std::optional<int64_t> mostUnrolled)
      : file_(file),
        source_(file.proto.graph()),
        options_(options),
        openAxes_(openAxes),
        assumptions_(assumptions),
        mostUnrolled_(mostUnrolled),
        tensors_(file),
        description_(descriptionOf(file.proto)) {}

  /// Those that were asked for, or else the graph's own.
  std::vector<std::string> outputNames(const std::vector<std::string>& asked) const {
    std::vector<std::string> outputs = asked.empty() ? graphOutputs() : asked;
    checkOutputNames(outputs);
    return outputs;
  }

  /// Lowers what can be, for a plug-in that asks about a graph which it has yet to make acceptable.
  const Node* probe(const std::vector<std::string>& outputs, const std::string& tensor) {
    if (!std::exchange(probed_, true)) {
      const std::vector<const ::onnx::NodeProto*> nodes = nodesNeededFor(source_, outputs);
      Placements placements(nodes, options_);
      std::optional<NodeImporter> importer(std::in_place, file_.proto, builder_, tensors_, placements,
                                           options_.fp16SkipOpTypes, assumptions_);
      defineInitializers(importer->boundary());
      defineInputs(importer->boundary());
      for (const ::onnx::NodeProto* node : nodes) {
        if (!importer)
          importer.emplace(file_.proto, builder_, tensors_, placements, options_.fp16SkipOpTypes, assumptions_);
        try {
          importer->import(*node, opsetsOf(file_.proto.opset_import()), scope_);
        } catch (const Error&) {
          importer.reset();  // It may have stopped within a function.
        }
      }
    }
    try {
      return &graph_[scope_.get(tensor)];
    } catch (const Error&) {
      return nullptr;
    }
  }

  ImportedModel import(const std::vector<std::string>& asked) {
    graph_.name = source_.name().empty() ? "model" : source_.name();
    const std::vector<std::string> outputs = outputNames(asked);
    const Opsets opsets = opsetsOf(file_.proto.opset_import());
    const std::vector<const ::onnx::NodeProto*> nodes = nodesNeededFor(source_, outputs);
    Placements placements(nodes, options_);
    NodeImporter importer(file_.proto, builder_, tensors_, placements, options_.fp16SkipOpTypes, assumptions_,
                          mostUnrolled_.value_or(Unrolling::kMostForChip));
    importer.refuseUnsupported(nodes, opsets);

    defineInitializers(importer.boundary());
    defineInputs(importer.boundary());
    if (!mostUnrolled_) builder_.allowControl(inputs_.symbols);
    std::vector<ConstantUse> uses;
    if (options_.pack)
      importer.onConstantUse = [&](const std::string& node, const Constant& constant) {
        uses.push_back({node, constant});
      };
    try {
      for (const ::onnx::NodeProto* node : nodes) {
        importer.import(*node, opsets, scope_);
        ++assumptions_.progress;
      }
    } catch (const Error& error) {
      if (inputs_.flagsToFix.empty()) throw;
      failAs(error,
             formatted("{}. If open axes are the cause, add {} with your own sizes", error.what(), inputs_.flagsToFix));
    }
    defineOutputs(importer.boundary(), outputs);
    if (!assumptions_.warnings.empty() && assumptions_.outputsHaveDeclaredRanks) checkOutputRanks();
    placements.check(graph_);
    std::optional<Packing> packing = packingByHand(nodes);
    return {std::move(graph_), filesOfModel(),     std::move(packing),
            std::move(uses),   std::move(inputs_), std::move(description_)};
  }

 private:
  /// They tell which of the assumptions held when the model was exported.
  void checkOutputRanks() {
    for (const ::onnx::ValueInfoProto& declared : source_.output()) {
      const auto shape = declaredShapeOf(declared);
      const auto output = std::ranges::find(graph_.outputs, declared.name(), &Output::name);
      if (shape && output != graph_.outputs.end() && builder_.shapeOf(output->value).size() != shape->size())
        fail("output '{}' does not have the rank that it declares", declared.name());
      ++assumptions_.progress;
    }
  }

  /// What the model's AttentionMask and Unpack nodes say about its packs, if it has any.
  std::optional<Packing> packingByHand(const std::vector<const ::onnx::NodeProto*>& nodes) {
    std::optional<Packing> packing;
    for (const ::onnx::NodeProto* node : nodes) {
      const bool unpacks = operatorName(*node) == kUnpack;
      if (!unpacks && operatorName(*node) != kAttentionMask) continue;
      if (!packing) packing.emplace();
      popef::PackSettings& settings = packing->settings;
      const TensorType& rows = builder_.typeOf(scope_.get(node->input(0)));
      settings.rows = rows.dim(0);
      settings.rowLength = rows.dim(1);
      const Value table = scope_.get(node->input(unpacks ? 1 : 0));
      if (unpacks) {
        const TensorType& unpacked = builder_.typeOf(scope_.get(node->output(0)));
        settings.maxRequests = unpacked.dim(0);
        settings.maxLength = settings.maxLength == 0 ? unpacked.dim(1) : std::min(settings.maxLength, unpacked.dim(1));
      }
      if (const auto inputs = builder_.inputsBehind(table); inputs.size() == 1)
        (unpacks ? settings.unpackInfoName : settings.maskName) = *inputs.begin();
    }
    if (!packing) return std::nullopt;
    for (const auto& [name, value] : graph_.outputs) {
      Shape shape = builder_.shapeOf(value);
      if (shape.empty() || shape[0] != packing->settings.maxRequests ||
          !builder_.inputsBehind(value).contains(packing->settings.unpackInfoName))
        continue;
      shape[0] = 1;
      packing->outputShapes[name] = shape;
    }
    return packing;
  }
  std::vector<std::string> filesOfModel() const {
    if (!file_.path) return {};
    std::set<std::string> files = {*file_.path};
    for (const ::onnx::TensorProto& initializer : source_.initializer()) {
      for (const ::onnx::StringStringEntryProto& entry : initializer.external_data()) {
        if (entry.key() == "location") files.insert(file_.path->parent_path() / entry.value());
      }
    }
    return {files.begin(), files.end()};
  }

  std::vector<std::string> graphOutputs() const {
    std::vector<std::string> names;
    for (const ::onnx::ValueInfoProto& output : source_.output()) names.push_back(output.name());
    return names;
  }

  void checkOutputNames(const std::vector<std::string>& outputs) const {
    if (outputs.empty()) fail("the model has no outputs");
    std::unordered_set<std::string_view> tensors;
    for (const ::onnx::ValueInfoProto& input : source_.input()) tensors.insert(input.name());
    for (const ::onnx::TensorProto& initializer : source_.initializer()) tensors.insert(initializer.name());
    for (const ::onnx::SparseTensorProto& sparse : source_.sparse_initializer()) tensors.insert(sparse.values().name());
    for (const ::onnx::NodeProto& node : source_.node()) tensors.insert(node.output().begin(), node.output().end());
    for (const std::string& name : outputs) {
      if (name.empty() || !tensors.contains(name)) {
        fail("unknown output '{}': the graph has no tensor of that name; its own outputs are {}", name,
             join(graphOutputs(), ", ", inQuotes));
      }
    }
  }

  void defineInitializers(const OnnxNode& boundary) {
    for (const ::onnx::SparseTensorProto& sparse : source_.sparse_initializer()) {
      scope_.defineLazily(sparse.values().name(), [this, &sparse] {
        const std::string& name = sparse.values().name();
        const Constant value =
            withContext([&] { return "initializer " + inQuotes(name); }, [&] { return tensors_.read(sparse); });
        return graph_.add({.name = name, .definition = value, .type = value.type()});
      });
    }
    for (int index = 0; index < source_.initializer_size(); ++index) {
      const std::string& name = source_.initializer(index).name();
      if (const std::optional<StringArray> strings = stringsIn(source_.initializer(index))) {
        scope_.define(name, withContext([&] { return "initializer " + inQuotes(name); },
                                        [&] { return boundary.provenance.text.add(builder_, *strings); }));
        continue;
      }
      scope_.defineLazily(name, [this, index, &name] {
        const Constant value =
            withContext([&] { return "initializer " + inQuotes(name); },
                        [&] { return tensors_.read(source_.initializer(index), file_.rawData[index]); });
        // A scalar is part of a formula, and fusions need its value.
        const bool replaceable = !options_.constantWeights && value.type().rank() > 0 && value.type().count() > 0 &&
                                 popef::sizeInBits(value.type().element) >= 8;
        Node node{.name = name, .definition = value, .type = value.type()};
        if (replaceable) node.definition = Weight{value};
        return graph_.add(std::move(node));
      });
    }
  }

  void defineInputs(OnnxNode boundary) {
    for (const auto& [name, value] : options_.boundInputs) {
      if (scope_.contains(name)) fail("'{}' cannot be bound: it has an initializer", name);
    }
    inputs_ = resolveInputSizes(declarationsOf(inputsOf(source_)), options_, openAxes_);
    for (auto shape = inputs_.shapes.begin(); popef::ValueInfo& input : description_.inputs) {
      noteFixedSizes(*shape, input);
      withContext([&] { return "input " + inQuotes(input.name); },
                  [&] { scope_.define(input.name, defineInput(boundary, input, *shape++)); });
    }
    std::erase_if(description_.inputs, [&](const auto& input) { return options_.boundInputs.contains(input.name); });
  }

  Value defineInput(OnnxNode& boundary, const popef::ValueInfo& input, const Sizes& shape) {
    const auto bound = options_.boundInputs.find(input.name);
    if (input.hasParts()) {
      if (bound != options_.boundInputs.end()) fail("it is a {}, which cannot be bound", typeNameOf(input));
      if (openAxes_ == OpenAxes::kRefused) fail("it is a {}, whose size cannot be fixed", typeNameOf(input));
      builder_.setName(input.name);
      return addInputParts(graph_, boundary, input, shape, inputs_.symbols);
    }
    const TensorType type{input.dataType, shape};
    checkType(type);
    Node node{.name = input.name, .type = type};
    if (bound != options_.boundInputs.end())
      node.definition = (isNumber(bound->second) ? constantOfNumber : constantOf)(type, bound->second);
    return graph_.add(std::move(node));
  }

  void defineOutputs(OnnxNode boundary, const std::vector<std::string>& names) {
    std::map<std::string, popef::ValueInfo> declared;
    for (const popef::ValueInfo& output : std::exchange(description_.outputs, {})) declared[output.name] = output;
    for (const std::string& name : names) {
      popef::ValueInfo& output = description_.outputs.emplace_back(declared[name]);
      output.name = name;
      builder_.setName(name);
      const Value value = scope_.get(name);
      withContext([&] { return "output " + inQuotes(name); }, [&] { addOutputParts(graph_, boundary, value, output); });
    }
    refuseNamesOfParts(description_.inputs);
    refuseNamesOfParts(description_.outputs);
  }

  const OnnxFile& file_;
  const ::onnx::GraphProto& source_;
  const CompilerOptions& options_;
  OpenAxes openAxes_;
  Assumptions& assumptions_;
  std::optional<int64_t> mostUnrolled_;
  InputSizes inputs_;
  TensorReader tensors_;
  popef::ModelDescription description_;
  Graph graph_;
  Builder builder_{graph_};
  Scope scope_;
  bool probed_ = false;
};

}  // namespace

// A narrow type may come as the unsigned integers that hold its bits, as it does from a .npy file.
Constant constantOf(const TensorType& type, const BoundInput& given) {
  const auto& [info, data] = given;
  const bool rawBits =
      isNarrow(type.element) && info.dataType() == (type.elementSize() == 2 ? DataType::U16 : DataType::U8);
  if (info != type.info() && !rawBits) fail("it is {}, but is bound to {}", toString(type), popef::toString(info));
  return constantFromRawBytes(type, Bytes::borrow(data.data(), data.size()));
}

std::vector<DeclaredInput> declaredInputsOf(const std::string& model) {
  return declarationsOf(inputsOf(OnnxFile::read(model).proto.graph()));
}

popef::ModelDescription describeModel(const std::string& model) { return descriptionOf(OnnxFile::read(model).proto); }

InputValues valuesOfInputs(const Graph& graph, const std::map<std::string, BoundInput>& given) {
  InputValues values;
  for (const auto& [name, tensor] : given) {
    const auto input =
        std::ranges::find_if(graph.nodes, [&](const Node& node) { return node.isInput() && node.name == name; });
    if (input == graph.nodes.end()) fail("the model has no input '{}'", name);
    values.emplace(
        name, withContext([&] { return "input " + inQuotes(name); }, [&] { return constantOf(input->type, tensor); }));
  }
  return values;
}

ImportedModel importModel(const std::string& model, const std::vector<std::string>& outputs,
                          const CompilerOptions& options, OpenAxes openAxes) {
  OnnxFile file = OnnxFile::read(model);
  for (const Rewrite& rewrite : rewritesFor(options)) {
    Assumptions assumptions;
    ModelImporter before(file, options, OpenAxes::kRefused, assumptions, Unrolling::kMostForChip);
    const std::vector<std::string> names = before.outputNames(outputs);
    applyRewrite(rewrite, names, [&](const std::string& tensor) { return before.probe(names, tensor); }, file);
  }
  const auto importFixed = [&](int64_t mostUnrolled) {
    Assumptions none;
    return ModelImporter(file, options, OpenAxes::kRefused, none, mostUnrolled).import(outputs);
  };
  if (openAxes == OpenAxes::kRefused) return importFixed(Unrolling::kMostForChip);

  // A plan for the tiles that nobody has asked for is worth only a little unrolling.
  constexpr int64_t kMostUnrolledUnasked = 32;
  std::string whyNotForTiles;
  if (resolveInputSizes(declarationsOf(inputsOf(file.proto.graph())), options, openAxes).symbols == 0) {
    try {
      return importFixed(options.ipuVersion == "cpu" ? 0 : kMostUnrolledUnasked);
    } catch (const Error& error) {
      whyNotForTiles = error.what();
    }
  }
  ImportedModel imported = searchAssumptions(
      [&](Assumptions& tried) { return ModelImporter(file, options, openAxes, tried, std::nullopt).import(outputs); });
  imported.whyNotForTiles = std::move(whyNotForTiles);
  return imported;
}

}  // namespace poprt::compiler::onnx
