#include "poprt/compiler/import/operators/registry.hpp"

#include <unordered_map>

namespace poprt::compiler {

Lowering findLowering(std::string_view opType) {
  static const auto kLowerings = [] {
    std::unordered_map<std::string_view, Lowering> all;
    for (const auto table :
         {constantOperators, elementwiseOperators, graphcoreOperators, indexingOperators, normalizationOperators,
          productOperators, reductionOperators, shapeOperators, windowOperators}) {
      for (auto& [name, lowering] : table()) all.emplace(name, std::move(lowering));
    }
    return all;
  }();
  const auto found = kLowerings.find(opType);
  return found == kLowerings.end() ? Lowering() : found->second;
}

}  // namespace poprt::compiler
