#include <complex>
#include <numbers>

#include "tests/support/tensors.hpp"

namespace poprt::test {
namespace {

// Powers of two, mixed radices, and primes that need Bluestein's algorithm. 19 signals leave some lanes over.
TEST(Fourier, EqualsItsDefinition) {
  Random random;
  for (const int64_t length : {1, 2, 3, 8, 13, 17, 34, 60, 77, 128}) {
    for (const DataType element : {DataType::F32, DataType::F64}) {
      const bool inverse = random.flip();
      const Array signals = randomArray(random, {element, {length < 20 ? 19 : 2, length, 2}});
      const Elements x(signals);
      const Array expected = tabulate(signals.type(), [&](const Shape& at) {
        std::complex<double> sum;
        for (int64_t point = 0; point < length; ++point) {
          sum += std::complex(x({at[0], point, 0}), x({at[0], point, 1})) *
                 std::polar(1.0, (inverse ? 2 : -2) * std::numbers::pi * point * at[1] / length);
        }
        return at[2] == 0 ? sum.real() : sum.imag();
      });
      EXPECT_TRUE(isClose(runKernel(Fourier{inverse}, {signals}), expected, 0, element == DataType::F32 ? 2e-5 : 1e-11))
          << length;
    }
  }
}

TEST(Fourier, ARealSignalsPhasesAreDefinedAsExportersComputeThem) {
  const auto spectrumOfConstant = [](int64_t length, double value) {
    const Array signal =
        tabulate({DataType::F32, {length, 2}}, [&](const Shape& at) { return at[1] == 0 ? value : 0; });
    return runKernel(Fourier(), {signal}).values<float>();
  };
  const std::vector<float> spectrum = spectrumOfConstant(20, -1);
  EXPECT_GT(spectrum[1], 0);
  for (std::size_t bin = 0; bin < 20; ++bin) EXPECT_FALSE(std::isnan(spectrum[2 * bin + 1] / spectrum[2 * bin]));
  EXPECT_THAT(spectrumOfConstant(20, 0), testing::Each(0));
  EXPECT_EQ(spectrumOfConstant(16, -1)[1], 0);
}

}  // namespace
}  // namespace poprt::test
