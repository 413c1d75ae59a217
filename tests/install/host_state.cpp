// A host program's locale and floating-point mode change no answer, and are still its own afterwards.
#include <xmmintrin.h>

#include <algorithm>
#include <clocale>
#include <cmath>
#include <iostream>
#include <locale>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"

#define CHECK(condition) ((condition) ? void() : throw std::logic_error("failed: " #condition))

// The model gives HardSwish(x), and x * 2^-140 as a constant that is folded from two factors. That is subnormal.
int main(int argc, char** argv) try {
  CHECK(argc == 3);
  std::locale::global(std::locale(argv[2]));
  CHECK(*std::localeconv()->decimal_point == ',');
  constexpr unsigned kFlushToZero = 0x8040;
  const unsigned hostMode = _MM_MASK_MASK | kFlushToZero | _MM_ROUND_DOWN;
  _mm_setcsr(hostMode);

  poprt::compiler::CompilerOptions options;
  options.ipuVersion = "cpu";
  poprt::runtime::ModelRunner runner(poprt::compiler::Compiler::compile(argv[1], {}, options));
  const std::size_t count = runner.getExecuteInputs()[0].shape[0];
  const std::size_t bytes = count * sizeof(float);
  std::vector<float> x(count, 1);
  std::vector<float> swish(count);
  std::vector<uint32_t> tinyBits(count);
  for (int request = 0; request < 20; ++request) {
    runner.execute({{"x", {x.data(), bytes}}}, {{"swish", {swish.data(), bytes}}, {"tiny", {tinyBits.data(), bytes}}});
    CHECK(std::all_of(swish.begin(), swish.end(), [](float y) { return std::abs(y - 2.0F / 3) < 1e-6; }));
    CHECK(std::all_of(tinyBits.begin(), tinyBits.end(), [](uint32_t bits) { return bits == 1 << (149 - 140); }));
  }
  CHECK((_mm_getcsr() & ~_MM_EXCEPT_MASK) == hostMode && *std::localeconv()->decimal_point == ',');
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
