// An operator is supported by one function that builds it from primitives, and one line in its file's table.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "poprt/compiler/import/operators/onnx_node.hpp"

namespace poprt::compiler {

constexpr auto kNoResult = static_cast<Value>(UINT32_MAX);

/// A node's outputs in order. Any may be kNoResult and trailing ones left out. They are refused if the model uses them.
struct Results {
  Results(Value only) : values{only} {}                        // NOLINT(google-explicit-constructor)
  Results(std::vector<Value> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)

  std::vector<Value> values;
};

using Lowering = std::function<Results(OnnxNode&)>;
using LoweringTable = std::vector<std::pair<std::string_view, Lowering>>;

LoweringTable castOperators();
LoweringTable controlFlowOperators();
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

constexpr std::string_view kAttentionMask = "ai.graphcore::AttentionMask";
constexpr std::string_view kUnpack = "ai.graphcore::Unpack";

/// Empty if the operator has no lowering of its own. One of another domain than ONNX's is named as those above are.
Lowering findLowering(std::string_view opType);

/// The same among the plug-ins' operators alone.
Lowering findCustomLowering(const std::string& name);
/// The names of all that have one without a plug-in, in order.
std::vector<std::string_view> loweredOperators();

}  // namespace poprt::compiler
