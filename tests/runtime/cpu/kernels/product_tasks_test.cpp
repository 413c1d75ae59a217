#include "runtime/cpu/kernels/product_tasks.hpp"

#include "runtime/program/primitives.hpp"
#include "tests/support/basics.hpp"

namespace poprt::test {
namespace {

TEST(ProductTasks, BlocksTileEachResultAndSuitTheKernel) {
  Random random;
  for (int round = 0; round < 500; ++round) {
    const int64_t matrices = random.pick<int64_t>({1, 1, 3});
    const int64_t rows = random.between(1, random.pick<int64_t>({8, 100, 2000}));
    const int64_t columns = random.between(1, random.pick<int64_t>({20, 300, 4000}));
    const kernels::ProductTasks tasks(matrices, rows, columns, random.between(1, 2000));

    // Each block starts where the one before ended, first along the columns, then the rows, then the matrices.
    std::array<int64_t, 3> next{};
    for (int64_t index = 0; index < tasks.count(); ++index) {
      const auto [matrix, blockRows, blockColumns] = tasks[index];
      ASSERT_THAT(next, ElementsAre(matrix, blockRows.begin, blockColumns.begin));
      ASSERT_TRUE(blockRows.size() > 0 && blockRows.size() <= kernels::kMaxBlockRows);
      ASSERT_TRUE(blockColumns.size() > 0 && blockColumns.begin % program::kPanelWidth == 0);
      next = {matrix, blockRows.begin, blockColumns.end};
      if (next[2] == columns) next = {matrix, blockRows.end, 0};
      if (next[1] == rows) next = {matrix + 1, 0, 0};
    }
    ASSERT_THAT(next, ElementsAre(matrices, 0, 0));
  }
}

}  // namespace
}  // namespace poprt::test
