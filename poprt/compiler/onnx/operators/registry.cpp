#include "poprt/compiler/import/operators/registry.hpp"

namespace poprt::compiler {
namespace {

const std::map<std::string_view, Lowering>& lowerings() {
  static const auto kLowerings = [] {
    std::map<std::string_view, Lowering> all;
    for (const auto table :
         {castOperators,          constantOperators,  controlFlowOperators,  einsumOperators,
          elementwiseOperators,   graphcoreOperators, indexingOperators,     microsoftOperators,
          normalizationOperators, productOperators,   quantizationOperators, recurrentOperators,
          reductionOperators,     resizeOperators,    samplingOperators,     scatterOperators,
          sequenceOperators,      shapeOperators,     signalOperators,       transposedWindowOperators,
          windowOperators}) {
      for (auto& [name, lowering] : table()) all.emplace(name, std::move(lowering));
    }
    return all;
  }();
  return kLowerings;
}

}  // namespace

Lowering findLowering(std::string_view opType) {
  const auto found = lowerings().find(opType);
  return found == lowerings().end() ? findCustomLowering(std::string(opType)) : found->second;
}

std::vector<std::string_view> loweredOperators() {
  std::vector<std::string_view> names;
  for (const auto& [name, lowering] : lowerings()) names.push_back(name);
  return names;
}

}  // namespace poprt::compiler
