#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/kernel.hpp"
#include "tests/runtime/cpu/kernels/each_target.hpp"

namespace poprt::test {
namespace {

TEST(Chain, GivesWhatItsStagesGiveOneByOne) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    // Rows so wide that only a few fit the buffers.
    Array x = randomFloats(random, {random.between(1, 2), random.between(1, 24), random.pick<int64_t>({9, 1500}), 3});
    std::vector<kernels::Stage> stages;
    std::vector<popef::io::Bytes> allOperands;
    for (int64_t count = random.between(2, 4); count > 0; --count) {
      const int64_t size = random.between(1, 3);
      Window window{
          {size, size}, {random.between(1, size), 1}, {random.between(1, 2), 1}, {0, size / 2}, {0, size / 2}};
      window.padBefore.set(0, random.between(0, size - 1));
      window.padAfter.set(
          0, std::max(random.between(0, size - 1), window.extent(0) - window.padBefore[0] - x.type().dim(1)));
      std::vector operands = {x};
      Primitive primitive = Pool{Reduction::kMax, window};
      if (window.dilations[0] > 1 || random.between(0, 3) > 0) {
        const int64_t groups = random.flip() ? x.type().dim(3) : 1;
        const int64_t outputs = groups > 1 ? groups : random.between(1, 12);
        const Epilogue epilogue{.bias = true, .residual = random.flip(), .low = -1};
        operands.insert(operands.end(), {randomFloats(random, {size, size, x.type().dim(3) / groups, outputs}),
                                         randomFloats(random, {outputs})});
        if (epilogue.residual) operands.push_back(randomFloats(random, window.slideOver(x.type(), outputs)));
        primitive = Convolution{window, groups, epilogue};
      }
      stages.push_back({primitive});
      for (const Array& operand : operands) {
        stages.back().operands.push_back(operand.type());
        allOperands.push_back(stages.size() > 1 && &operand == operands.data() ? popef::io::Bytes()
                                                                               : operand.evaluate());
      }
      x = runKernel(primitive, operands);
    }

    const kernels::Kernel chain = kernels::makeChainKernel(stages);
    std::vector<const void*> addresses;
    addresses.reserve(allOperands.size());
    for (const popef::io::Bytes& operand : allOperands) addresses.push_back(operand.data());
    const auto result = popef::io::allocate(x.type().bytes());
    const auto scratch = popef::io::allocate(chain.scratchBytes * base::threadCount());
    chain.run({addresses, result.get(), scratch.get(), chain.scratchBytes});
    ASSERT_TRUE(isClose(fromRawBytes(x.type(), result.get()), x, 0, 0));
  }
}

}  // namespace
}  // namespace poprt::test
