#include "runtime/cpu/placement.hpp"

#include <utility>

#include "runtime/program/arena.hpp"

namespace poprt::cpu {
namespace {

using program::Convolution;
using program::Program;
using program::Step;
using program::TensorIndex;
using program::TensorType;

/// A reshape lives in its source's memory.
TensorIndex ownerOf(const Program& program, TensorIndex tensor) {
  return program.tensors[tensor].reshapes.value_or(tensor);
}

/// Of each tensor's memory. Outputs are read after the last step.
std::vector<int> countReaders(const Program& program) {
  std::vector<int> readers(program.tensors.size());
  for (const Step& step : program.steps) {
    for (const TensorIndex operand : step.operands) ++readers[ownerOf(program, operand)];
  }
  for (const TensorIndex output : program.outputs) ++readers[ownerOf(program, output)];
  return readers;
}

/// Chains steps where what lies between them would not stay in the cache.
void markChains(Program& program) {
  constexpr int64_t kLeastImageBytes = int64_t{512} * 1024;
  constexpr int64_t kMostWeightBytes = int64_t{128} * 1024;  // Each strip reads them again.
  constexpr int64_t kFewChannels = 8;  // Wide windows over more are left to Winograd's kernel, which needs many rows.
  constexpr int kMostSteps = 8;
  const auto gains = [&](const Step& step) {
    const auto* convolution = std::get_if<Convolution>(&step.primitive);
    if (convolution == nullptr) return true;
    const int64_t channels = program.tensors[step.operands[0]].type.dim(-1) / convolution->groups;
    return program.tensors[step.operands[1]].type.bytes() <= kMostWeightBytes &&
           (program::product(convolution->window.size) == 1 || channels <= kFewChannels);
  };
  const std::vector<int> uses = countReaders(program);
  int length = 1;
  for (std::size_t index = 1; index < program.steps.size(); ++index) {
    Step& step = program.steps[index - 1];
    const Step& next = program.steps[index];
    const TensorType& between = program.tensors[step.result].type;
    step.feedsNext = length < kMostSteps && uses[step.result] == 1 && canChain(program, step, next) && gains(step) &&
                     gains(next) && between.bytes() / between.dim(0) >= kLeastImageBytes;
    length = step.feedsNext ? length + 1 : 1;
  }
}

}  // namespace

void placeActivations(Program& program) {
  markChains(program);
  std::vector<program::Tensor>& tensors = program.tensors;
  std::vector<int> readersLeft = countReaders(program);
  program::ArenaPlanner arena(program::kArenaAlignment);
  for (const TensorIndex input : program.inputs) tensors[input].offset = arena.allocate(tensors[input].type.bytes());

  std::vector<TensorIndex> dead;  // Within a chain, these wait for its end.
  for (const Step& step : program.steps) {
    tensors[step.result].offset = arena.allocate(tensors[step.result].type.bytes());
    for (const TensorIndex operand : step.operands) {
      const TensorIndex buffer = ownerOf(program, operand);
      if (--readersLeft[buffer] == 0 && !tensors[buffer].constant) dead.push_back(buffer);
    }
    if (step.feedsNext) continue;
    for (const TensorIndex buffer : std::exchange(dead, {}))
      arena.release(tensors[buffer].offset, tensors[buffer].type.bytes());
  }
  for (program::Tensor& tensor : tensors) {
    if (tensor.reshapes) tensor.offset = tensors[*tensor.reshapes].offset;
  }
  program.arenaBytes = arena.peak();
}

}  // namespace poprt::cpu
