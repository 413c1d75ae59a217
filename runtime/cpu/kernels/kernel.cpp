#include "runtime/cpu/kernels/kernel.hpp"

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"
#include "runtime/cpu/simd/simd.hpp"

namespace poprt::kernels {

namespace {

using popef::io::Bytes;

bool needsWidening(const program::Primitive& primitive, OperandTypes operands) {
  if (takesAnyType(primitive) || operands.empty()) return false;
  const program::Epilogue* epilogue = epilogueOf(primitive);
  const bool scaled = epilogue != nullptr && epilogue->scale != 1;
  const bool plainFloat8 = operands.size() > 1 && operands[1].element == program::kFloat8 && !isPacked(primitive);
  return operands[0].element == DataType::F16 || operands[0].element == program::kFloat8 || scaled || plainFloat8;
}

Bytes runOnce(const program::Primitive& primitive, OperandTypes types, std::span<const Bytes> operands) {
  const Kernel kernel = makeKernel(primitive, types);
  const auto size = static_cast<std::size_t>(infer(primitive, types).bytes());
  const auto result = popef::io::allocate(size);
  const auto scratch = popef::io::allocate(kernel.scratchBytes * base::threadCount());
  std::vector<const void*> addresses;
  for (const Bytes& operand : operands) addresses.push_back(operand.data());
  kernel.run({addresses, result.get(), scratch.get(), kernel.scratchBytes});
  return {result, size};
}

Bytes convert(const Bytes& bytes, const TensorType& from, DataType to) {
  if (from.element == to) return bytes;
  return runOnce(program::Elementwise{{{Opcode::kCast, {0}, to}}}, {&from, 1}, {&bytes, 1});
}

}  // namespace

Kernel prepare(const program::Control& /*control*/, OperandTypes /*operands*/, const TensorType& /*result*/) {
  fail("a control step has no kernel");
}

Kernel makeKernel(const program::Primitive& primitive, OperandTypes operands) {
  if (needsWidening(primitive, operands)) fail("{} has no kernel for float16 or float8", nameOf(primitive));
  const TensorType result = infer(primitive, operands);
  if (result.count() == 0) return {[](const Buffers&) {}};
  Kernel kernel = std::visit([&](const auto& chosen) { return prepare(chosen, operands, result); }, primitive);
  constexpr int64_t kCacheLine = 64;
  kernel.scratchBytes = roundUp(kernel.scratchBytes, kCacheLine);
  return kernel;
}

void spendFlops(int64_t count) { simd::spendFlops(count); }

Bytes evaluate(const program::Primitive& primitive, OperandTypes types, std::span<const Bytes> operands,
               std::optional<DataType> resultType) {
  const TensorType natural = infer(primitive, types);
  const DataType wanted = resultType.value_or(natural.element);
  if (!needsWidening(primitive, types)) return convert(runOnce(primitive, types, operands), natural, wanted);
  std::vector<TensorType> wideTypes;
  std::vector<Bytes> wide;
  for (std::size_t index = 0; index < types.size(); ++index) {
    wideTypes.push_back({program::wideTypeOf(program::computeType(types[index].element)), types[index].shape});
    wide.push_back(convert(operands[index], types[index], wideTypes.back().element));
  }
  program::Primitive unscaled = primitive;
  if (program::Epilogue* epilogue = epilogueOf(unscaled); epilogue != nullptr && epilogue->scale != 1) {
    const float scale = std::exchange(epilogue->scale, 1.0F);
    wide[0] = runOnce(program::Elementwise{{{Opcode::kMultiply, {0, 1}}}}, std::array{wideTypes[0], TensorType()},
                      std::array{wide[0], Bytes::borrow(&scale, sizeof(scale))});
  }
  return convert(runOnce(unscaled, wideTypes, wide), infer(unscaled, wideTypes), wanted);
}

}  // namespace poprt::kernels
