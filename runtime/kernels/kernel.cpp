#include "runtime/kernels/kernel.hpp"

#include "runtime/base/parallel.hpp"
#include "runtime/kernels/prepare.hpp"

namespace poprt::kernels {

namespace {

using popef::io::Bytes;

bool needsWidening(const program::Primitive& primitive, OperandTypes operands) {
  return !takesAnyType(primitive) && !operands.empty() &&
         operands[0].element == DataType::F16;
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

Kernel makeKernel(const program::Primitive& primitive, OperandTypes operands) {
  if (needsWidening(primitive, operands)) fail("{} has no float16 kernel", nameOf(primitive));
  const TensorType result = infer(primitive, operands);
  if (result.count() == 0) return {[](const Buffers&) {}};
  Kernel kernel = std::visit([&](const auto& chosen) { return prepare(chosen, operands, result); }, primitive);
  constexpr int64_t kCacheLine = 64;
  kernel.scratchBytes = roundUp(kernel.scratchBytes, kCacheLine);
  return kernel;
}

Bytes evaluate(const program::Primitive& primitive, OperandTypes types, std::span<const Bytes> operands,
               std::optional<DataType> resultType) {
  const TensorType natural = infer(primitive, types);
  const DataType wanted = resultType.value_or(natural.element);
  if (!needsWidening(primitive, types)) return convert(runOnce(primitive, types, operands), natural, wanted);
  std::vector<TensorType> wideTypes;
  std::vector<Bytes> wide;
  for (std::size_t index = 0; index < types.size(); ++index) {
    wideTypes.push_back({program::computeType(types[index].element), types[index].shape});
    wide.push_back(convert(operands[index], types[index], wideTypes.back().element));
  }
  return convert(runOnce(primitive, wideTypes, wide), infer(primitive, wideTypes), wanted);
}

}  // namespace poprt::kernels
