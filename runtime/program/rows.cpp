#include "runtime/program/rows.hpp"

namespace poprt::program {
namespace {

bool keepsApart(const Step& step, std::size_t operand, int64_t axis, int64_t rank) {
  const Primitive& primitive = step.primitive;
  const auto is = [&]<typename... Kinds>() { return (std::holds_alternative<Kinds>(primitive) || ...); };
  if (const auto* concat = std::get_if<Concat>(&primitive)) return axis != concat->axis;
  if (const auto* pad = std::get_if<Pad>(&primitive))
    return operand == 0 && isProvenEqual(pad->before.at(axis), 0) && isProvenEqual(pad->after.at(axis), 0);
  if (const auto* gather = std::get_if<Gather>(&primitive)) return operand == 1 || axis != gather->axis;
  if (const auto* sum = std::get_if<CumulativeSum>(&primitive)) return axis != sum->axis;
  if (const auto* reduce = std::get_if<Reduce>(&primitive))
    return axis < reduce->axis || axis >= reduce->axis + reduce->axisCount;
  if (const auto* product = std::get_if<MatMul>(&primitive)) {
    if (operand == 1) return product->packedColumns == 0 && axis != rank - 2;
    return operand > 1 || axis != rank - 1;
  }
  if (const auto* convolution = std::get_if<Convolution>(&primitive))
    return axis == 0 && (operand == 0 || (convolution->epilogue.residual && operand + 1 == step.operands.size()));
  if (const auto* product = std::get_if<QuantizedProduct>(&primitive)) {
    const bool hasRows = operand == 0 || (product->residual && operand + 1 == step.operands.size());
    return hasRows && !product->owners && (product->window.rank() == 0 ? axis != rank - 1 : axis == 0);
  }
  if (const auto* layer = std::get_if<Recurrence>(&primitive))
    return !layer->roundsState && operand <= Recurrence::kLengths && axis == (operand == Recurrence::kLengths ? 0 : 1);
  if (is.operator()<Softmax, LayerNorm, TopPositions>()) return axis != rank - 1;
  if (is.operator()<Pool, PoolPositions>()) return axis == 0;
  if (is.operator()<Forest, CoupleProbabilities>()) return operand == 0 && axis == 0;
  if (is.operator()<FindRows, BlockMatMul>()) return operand == 0 && axis != rank - 1;
  if (is.operator()<Fourier>()) return axis < rank - 2;
  // Its batch or its heads, which are axis 1 of a mask.
  if (is.operator()<Attention>()) return axis == 0 || axis == (operand < 3 ? 2 : 1);
  return is.operator()<Elementwise, Reinterpret, Choose>();
}

}  // namespace

std::optional<int64_t> axisInResult(const Program& program, const Step& step, std::size_t operand, int64_t axis) {
  const int64_t rank = program.tensors[step.operands[operand]].type.rank();
  if (!keepsApart(step, operand, axis, rank)) return std::nullopt;
  if (std::holds_alternative<Attention>(step.primitive)) return axis == 0 ? 0 : 2;
  if (std::holds_alternative<Recurrence>(step.primitive)) return 1;
  if (std::holds_alternative<FindRows>(step.primitive)) return axis;
  const auto* gather = std::get_if<Gather>(&step.primitive);
  if (gather != nullptr && operand == 1) return gather->axis + axis;
  if (gather != nullptr && axis < gather->axis) return axis;
  // The others line up from the last, as in broadcasting.
  return axis + program.tensors[step.result].type.rank() - rank;
}

}  // namespace poprt::program
