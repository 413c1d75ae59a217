#include "runtime/kernels/kernel.hpp"

#include "runtime/base/parallel.hpp"
#include "runtime/kernels/prepare.hpp"

namespace poprt::kernels {

Kernel makeKernel(const program::Primitive& primitive, OperandTypes operands) {
  const TensorType result = infer(primitive, operands);
  if (result.count() == 0) return {[](const Buffers&) {}};
  Kernel kernel = std::visit([&](const auto& chosen) { return prepare(chosen, operands, result); }, primitive);
  constexpr int64_t kCacheLine = 64;
  kernel.scratchBytes = roundUp(kernel.scratchBytes, kCacheLine);
  return kernel;
}

popef::io::Bytes evaluate(const program::Primitive& primitive, OperandTypes types,
                          std::span<const popef::io::Bytes> operands) {
  const Kernel kernel = makeKernel(primitive, types);
  const auto size = static_cast<std::size_t>(infer(primitive, types).bytes());
  const auto result = popef::io::allocate(size);
  const auto scratch = popef::io::allocate(kernel.scratchBytes * base::threadCount());
  std::vector<const void*> addresses;
  for (const popef::io::Bytes& operand : operands) addresses.push_back(operand.data());
  kernel.run({addresses, result.get(), scratch.get(), kernel.scratchBytes});
  return {result, size};
}

}  // namespace poprt::kernels
