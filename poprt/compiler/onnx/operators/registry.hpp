// An operator is supported by one function that builds it from primitives, and one line in its file's table.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

constexpr auto kNoResult = static_cast<Value>(UINT32_MAX);

/// A node's outputs in order. Any may be kNoResult and trailing ones left out. They are refused if the model uses them.
struct Results {
  Results(Value only) : values{only} {}                        // NOLINT(google-explicit-constructor)
  Results(std::vector<Value> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)

  std::vector<Value> values;
};

using Lowering = std::function<Results(OnnxNode&)>;

/// Where an operator differs from what the importer assumes of all.
struct OperatorTraits {
  /// Any other operator is refused if an input is of such a kind.
  bool takesSequences = false;
  bool takesBundles = false;
  bool takesStrings = false;

  /// Any other operator gets bfloat16 inputs as float32, and the importer rounds its results back.
  bool handlesBfloat16 = false;
  /// The same is done with float16, for a formula of several steps that must round only once, at its end.
  bool widensFloat16 = false;
  /// For that rounding: the input whose element type the results have, and how many of the results have it.
  std::size_t inputWithResultType = 0;
  std::size_t resultsOfThatType = SIZE_MAX;

  /// Tools write it into ONNX's own domain at opsets that do not define it, so it is not checked against a schema.
  bool mayLackSchema = false;
};

/// For an operator that passes tensors and sequences on as they are.
constexpr OperatorTraits kPassesAnythingOn{.takesSequences = true, .takesStrings = true, .handlesBfloat16 = true};
constexpr OperatorTraits kPassesBundlesOnToo{
    .takesSequences = true, .takesBundles = true, .takesStrings = true, .handlesBfloat16 = true};
constexpr OperatorTraits kTakesStrings{.takesStrings = true};
constexpr OperatorTraits kRoundsOnce{.widensFloat16 = true};

struct OperatorEntry {
  std::string_view name;
  Lowering lowering;
  OperatorTraits traits = {};
};

using LoweringTable = std::vector<OperatorEntry>;

LoweringTable attentionOperators();
LoweringTable castOperators();
LoweringTable experimentalOperators();
LoweringTable microsoftAttentionOperators();
LoweringTable microsoftVariantOperators();
LoweringTable qlinearOperators();
LoweringTable branchOperators();
LoweringTable loopOperators();
LoweringTable randomOperators();
LoweringTable selectionOperators();
LoweringTable einsumOperators();
LoweringTable microsoftOperators();
LoweringTable quantizationOperators();
LoweringTable recurrentOperators();
LoweringTable resizeOperators();
LoweringTable samplingOperators();
LoweringTable scatterOperators();
LoweringTable sequenceOperators();
LoweringTable signalOperators();
LoweringTable transposedWindowOperators();
LoweringTable constantOperators();
LoweringTable elementwiseOperators();
LoweringTable graphcoreOperators();
LoweringTable indexingOperators();
LoweringTable normalizationOperators();
LoweringTable productOperators();
LoweringTable reductionOperators();
LoweringTable shapeOperators();
LoweringTable windowOperators();
LoweringTable featureOperators();
LoweringTable linearModelOperators();
LoweringTable ngramOperators();
LoweringTable stringOperators();
LoweringTable treeOperators();
LoweringTable blockQuantizationOperators();
LoweringTable decoderAttentionOperators();

constexpr std::string_view kAttentionMask = "ai.graphcore::AttentionMask";
constexpr std::string_view kUnpack = "ai.graphcore::Unpack";

/// Empty if the operator has no lowering of its own. One of another domain than ONNX's is named as those above are.
Lowering findLowering(std::string_view opType);

/// The defaults, if the operator is in no table.
OperatorTraits traitsOf(std::string_view opType);

/// findLowering among the plug-ins' operators alone.
Lowering findCustomLowering(const std::string& name);
/// The names of all that have one without a plug-in, in order.
std::vector<std::string_view> loweredOperators();

}  // namespace poprt::compiler::onnx
