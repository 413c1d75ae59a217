// Each number follows from the key and its position, so neither threads nor other requests can change it.
#include <cmath>
#include <numbers>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {

// SplitMix64, of Steele, Lea and Flood.
uint64_t scramble(uint64_t key, uint64_t position) {
  uint64_t bits = key + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

Kernel prepare(const program::Noise& noise, OperandTypes /*operands*/, const TensorType& result) {
  return {[normal = noise.normal, count = result.count()](const Buffers& buffers) {
    const uint64_t key = *buffers.operand<uint64_t>(0);
    base::parallelForRanges(ceilDiv(count, 2), base::grainFor(8), [&](int64_t begin, int64_t end, int) {
      for (int64_t pair = begin; pair < end; ++pair) {
        const uint64_t bits = scramble(key, pair);
        float first = static_cast<float>(bits >> 40) * 0x1p-24F;
        float second = static_cast<float>(bits & 0xffffff) * 0x1p-24F;
        if (normal) {  // By the Box-Muller transform.
          const float radius = std::sqrt(-2 * std::log(1 - first));
          const float angle = 2 * std::numbers::pi_v<float> * second;
          first = radius * std::cos(angle);
          second = radius * std::sin(angle);
        }
        buffers.result()[2 * pair] = first;
        if (2 * pair + 1 < count) buffers.result()[2 * pair + 1] = second;
      }
    });
  }};
}

}  // namespace poprt::kernels
