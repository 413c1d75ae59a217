#include "runtime/simulator/split_step.hpp"

#include "runtime/program/attributes.hpp"

namespace poprt::simulator {

SplitStep::SplitStep(const Chip& chip, const TilePlan& plan, std::size_t index)
    : chip(chip),
      step(plan.program.steps[index]),
      operands(plan.program.operandTypes(step)),
      result(plan.program.tensors[step.result].type),
      rule(tilingOf(step.primitive, operands)),
      depthLoop(rule.depthLoop()),
      ragged(raggedRowsOf(chip, step.primitive, operands)),
      plan_(plan),
      purpose_(plan.steps[index].purpose) {}

int64_t SplitStep::tileCount(const Split& split) const {
  int64_t count = 1;
  for (int loop = 0; loop < std::ssize(rule.loops); ++loop) count *= parts(split, loop);
  return count;
}

int64_t SplitStep::passCount(const Split& split) const {
  int64_t count = 1;
  for (int loop = 0; loop < std::ssize(rule.loops); ++loop) count *= passes(split, loop);
  return count;
}

Combining SplitStep::combining(const Split& split) const {
  const int64_t depth = depthParts(split);
  if (depth == 1) return {};
  if (!chip.options.enableMultiStageReduce || depth < chip.target.twoStageReduceDepth) return {depth, 1};
  Combining combining{2, depth < chip.target.threeStageReduceDepth ? 2 : 3};
  while (combining.fanIn * combining.fanIn * (combining.stages == 3 ? combining.fanIn : 1) < depth) ++combining.fanIn;
  return combining;
}

DataType SplitStep::blockType(const Split& split) const {
  const Epilogue* epilogue = epilogueOf(step.primitive);
  const bool floatPartials =
      epilogue != nullptr && result.element == DataType::F16 && !epilogue->halfPartials && depthParts(split) > 1;
  return floatPartials ? DataType::F32 : result.element;
}

bool SplitStep::isAligned(TensorIndex tensor) const {
  return rule.isPointwise && plan_.mappings[tensor].firstTile == 0 &&
         plan_.mappings[tensor].ipu == mappingOfResult().ipu && !plan_.program.tensors[tensor].constant;
}

bool SplitStep::isLocal(const Split& split, const Region& region, TensorIndex tensor) const {
  return isAligned(tensor) && region.follows(0) && split.perPass[0] == split.perTile[0] &&
         std::min(plan_.mappings[tensor].perTile, rule.loops[0].extent) == split.perTile[0];
}

int64_t SplitStep::blockBytes(const Split& split) const {
  if (resultIsLocal(split)) return 0;
  return roundUp(rule.result.mostElements(split.perPass) * TensorType{blockType(split)}.elementSize(),
                 TileMapping::kWordBytes);
}

int64_t SplitStep::operandBytes(const Split& split, std::size_t operand) const {
  if (operandIsLocal(split, operand) || (split.looksUp && operand == 0)) return 0;
  return roundUp(rule.operands[operand].mostElements(split.perPass) * operands[operand].elementSize(),
                 TileMapping::kWordBytes);
}

int64_t SplitStep::scratchBytes(const Split& split) const {
  int64_t fetched = 0;
  for (std::size_t operand = 0; operand < operands.size(); ++operand) fetched += operandBytes(split, operand);
  const int64_t block = blockBytes(split);
  const Combining plan = combining(split);
  const int64_t partials = plan.stages == 0 ? 0 : block + plan.fanIn * kSliceGrain * TileMapping::kWordBytes;
  return block + std::max(fetched, partials);
}

int64_t SplitStep::exchangeCodeBytes(const Split& split) const {
  int64_t exchanges = (blockBytes(split) > 0 ? 1 : 0) + (split.looksUp ? 1 : 0);
  for (std::size_t operand = 0; operand < operands.size(); ++operand)
    exchanges += operandBytes(split, operand) > 0 ? 1 : 0;
  const Combining plan = combining(split);
  return exchanges * chip.target.exchangeCodeBytes + plan.stages * plan.fanIn * chip.target.partialCodeBytes;
}

std::string SplitStep::signature() const {
  std::string text = describeCode(step.primitive) + (storingIsRelayout() ? "" : " crossing");
  // Where a mapping starts changes the cost only if that makes it local.
  const auto describe = [&](TensorIndex tensor) {
    return formatted(" {}/{}{}", toString(plan_.program.tensors[tensor].type), plan_.mappings[tensor].perTile,
                     isAligned(tensor)                                     ? "@0"
                     : plan_.mappings[tensor].ipu != mappingOfResult().ipu ? "@remote"
                                                                           : "");
  };
  for (const TensorIndex operand : step.operands) text += describe(operand);
  return text + describe(step.result);
}

}  // namespace poprt::simulator
