#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

const std::map<std::string_view, OperatorEntry>& operatorEntries() {
  static const auto kEntries = [] {
    std::map<std::string_view, OperatorEntry> all;
    for (const auto table : {attentionOperators,
                             experimentalOperators,
                             microsoftAttentionOperators,
                             qlinearOperators,
                             microsoftVariantOperators,
                             castOperators,
                             constantOperators,
                             branchOperators,
                             loopOperators,
                             randomOperators,
                             selectionOperators,
                             einsumOperators,
                             elementwiseOperators,
                             graphcoreOperators,
                             indexingOperators,
                             microsoftOperators,
                             normalizationOperators,
                             productOperators,
                             quantizationOperators,
                             recurrentOperators,
                             reductionOperators,
                             resizeOperators,
                             samplingOperators,
                             scatterOperators,
                             sequenceOperators,
                             shapeOperators,
                             signalOperators,
                             transposedWindowOperators,
                             windowOperators,
                             featureOperators,
                             linearModelOperators,
                             ngramOperators,
                             stringOperators,
                             treeOperators,
                             blockQuantizationOperators,
                             decoderAttentionOperators}) {
      for (const OperatorEntry& entry : table()) all.emplace(entry.name, entry);
    }
    return all;
  }();
  return kEntries;
}

}  // namespace

Lowering findLowering(std::string_view opType) {
  const auto found = operatorEntries().find(opType);
  return found != operatorEntries().end() ? found->second.lowering : findCustomLowering(std::string(opType));
}

OperatorTraits traitsOf(std::string_view opType) {
  const auto found = operatorEntries().find(opType);
  return found == operatorEntries().end() ? OperatorTraits() : found->second.traits;
}

std::vector<std::string_view> loweredOperators() {
  std::vector<std::string_view> names;
  for (const auto& [name, entry] : operatorEntries()) names.push_back(name);
  return names;
}

}  // namespace poprt::compiler::onnx
