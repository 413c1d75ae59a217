#include "poprt/compiler/ir/constant.hpp"

#include "runtime/base/text.hpp"
#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::compiler::inline ir {
namespace {

constexpr int64_t kLargestEagerBytes = int64_t{16} * 1024;

// Recipes do not remember their results, so one that is used twice is followed twice. This bounds that work.
constexpr int kMaxRecipeSteps = 16;

constexpr int64_t kMaxFoldedGrowth = int64_t{1} << 31;
constexpr double kMaxFoldedMultiplies = 0x1p38;

/// A few bytes of a model can ask for any amount of work.
void checkCost(const Primitive& primitive, OperandTypes operands, const TensorType& result) {
  int64_t growth = result.bytes();
  for (const TensorType& operand : operands) growth -= operand.bytes();
  // Widening weights, or padding them, is in step with the model's size.
  if (growth > kMaxFoldedGrowth && result.count() / 2 > operands[0].count()) {
    fail("a constant of {} would be folded, which is past the limit of {} bytes more than it is made from",
         toString(result), kMaxFoldedGrowth);
  }
  int64_t termsEach = 1;
  if (std::holds_alternative<CachedAttention>(primitive)) termsEach = operands[1].dim(2);
  if (std::holds_alternative<MatMul>(primitive) || std::holds_alternative<BlockMatMul>(primitive))
    termsEach = operands[0].dim(-1);
  if (std::holds_alternative<Convolution>(primitive)) termsEach = operands[1].countBefore(operands[1].rank() - 1);
  if (const auto* quantized = std::get_if<QuantizedProduct>(&primitive)) termsEach = quantized->depthOf(operands[0]);
  if (const auto* pool = std::get_if<Pool>(&primitive)) termsEach = product(pool->window.size);
  if (const auto* pool = std::get_if<PoolPositions>(&primitive)) termsEach = product(pool->window.size);
  if (const auto* align = std::get_if<RoiAlign>(&primitive)) termsEach = align->typicalSamples(operands[0]);
  if (std::holds_alternative<Attention>(primitive)) termsEach = operands[1].dim(1);
  if (static_cast<double>(termsEach) * static_cast<double>(result.count()) > kMaxFoldedMultiplies) {
    fail("folding a constant of {} is past the limit of 2^38 operations", toString(result));
  }
}

}  // namespace

Constant::Constant(TensorType type, Bytes bytes) : type_(std::move(type)), bytes_(std::move(bytes)) {
  checkType(type_);
  if (std::cmp_not_equal(bytes_.size(), type_.bytes())) {
    fail("{} takes {} bytes, but its data has {}", toString(type_), type_.bytes(), bytes_.size());
  }
}

Constant Constant::deferred(const TensorType& type, Recipe recipe) {
  if (type.bytes() <= kLargestEagerBytes) return {type, recipe()};
  Constant constant;
  constant.type_ = type;
  constant.recipe_ = std::make_shared<Recipe>(std::move(recipe));
  return constant;
}

Constant Constant::fold(const std::string& nodeName, const Primitive& primitive, std::vector<Constant> operands) {
  std::vector<TensorType> types;
  int steps = 1;
  for (const Constant& operand : operands) {
    types.push_back(operand.type_);
    steps += operand.recipeSteps_;
  }
  const TensorType type = infer(primitive, types);
  Constant result = operands.front();
  result.type_ = type;
  if (std::holds_alternative<Reshape>(primitive)) return result;

  checkCost(primitive, types, type);
  auto recipe = [primitive, types, operands = std::move(operands)] {
    std::vector<Bytes> bytes;
    bytes.reserve(operands.size());
    for (const Constant& operand : operands) bytes.push_back(operand.evaluate());
    return kernels::evaluate(primitive, types, bytes);
  };
  if (type.bytes() <= kLargestEagerBytes || steps > kMaxRecipeSteps) return {type, recipe()};

  result.bytes_ = {};
  result.recipe_ = std::make_shared<Recipe>([nodeName, recipe = std::move(recipe)] {
    return withContext([&] { return "node " + inQuotes(nodeName); }, recipe);
  });
  result.recipeSteps_ = steps;
  return result;
}

Bytes Constant::evaluate() const {
  if (recipe_) return (*recipe_)();
  // Weights inside an ONNX file start at any byte.
  const bool aligned = reinterpret_cast<uintptr_t>(bytes_.data()) % type_.elementSize() == 0;
  return aligned ? bytes_ : Bytes::copyOf(bytes_.data(), bytes_.size());
}

}  // namespace poprt::compiler::inline ir
