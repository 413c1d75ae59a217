// print_graphs FIRST_SEED COUNT
#include <iostream>

#include "runtime/base/text.hpp"
#include "tests/random/generator.hpp"

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const uint64_t first = poprt::parseNumber<uint64_t>(arguments[1]).value_or(0);
  const uint64_t end = first + poprt::parseNumber<uint64_t>(arguments[2]).value_or(0);
  for (uint64_t seed = first; seed < end; ++seed) std::cout << poprt::test::randomGraph(seed) << '\n';
}
