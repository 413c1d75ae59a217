#include "runtime/cpu/chains.hpp"

namespace poprt::cpu {
namespace {

bool gainsFromStrips(const SizedProgram& sized, int64_t index) {
  constexpr int64_t kMostWeightBytes = int64_t{128} * 1024;  // Each strip reads them again.
  constexpr int64_t kFewChannels = 8;  // Wide windows over more are left to Winograd's kernel, which needs many rows.
  const program::Step& step = sized.program().steps[index];
  if (step.guard != program::Guard::kNone) return false;
  const kernels::Stage& stage = sized.stageOf(index);
  if (!slidesDownImages(stage, sized.typeOf(step.result))) return false;
  const auto* convolution = std::get_if<program::Convolution>(&stage.primitive);
  if (convolution == nullptr) return true;
  return stage.operands[1].bytes() <= kMostWeightBytes &&
         (program::product(convolution->window.size) == 1 ||
          stage.operands[0].dim(-1) / convolution->groups <= kFewChannels);
}

bool feedsNext(const SizedProgram& sized, int64_t index) {
  constexpr int64_t kLeastImageBytes = int64_t{512} * 1024;
  const program::TensorIndex between = sized.program().steps[index].result;
  return gainsFromStrips(sized, index) && sized.bytesOf(between) / sized.typeOf(between).dim(0) >= kLeastImageBytes &&
         gainsFromStrips(sized, index + 1) && sized.program().steps[index + 1].operands[0] == between &&
         sized.analysis().lifetimeOf(between).readers == 1;
}

}  // namespace

program::Range firstChainOf(const SizedProgram& sized, program::Range steps) {
  constexpr int64_t kMostSteps = 8;
  program::Range chain{steps.begin, steps.begin + 1};
  while (chain.end < steps.end && chain.size() < kMostSteps && feedsNext(sized, chain.end - 1)) ++chain.end;
  return chain;
}

}  // namespace poprt::cpu
