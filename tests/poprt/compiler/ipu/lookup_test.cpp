// A gather by JIT Dynamic Lookup.
#include <numeric>

#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

std::string gatherOf(const std::string& table, int axis, const std::string& indices) {
  return onnxModel(
      formatted("g ({} table, {} i) => (float y) {{ y = Gather<axis = {}>(table, i) }}", table, indices, axis));
}

TEST(Lookup, IsChosenWhereItIsCheaper) {
  const std::string few = gatherOf("float[30522,768]", 0, "int64[1]");
  const report::StepReport lookup = reportOf(few).steps.at(0);
  const report::StepReport search = reportOf(few, {.customPatterns = {"DynamicLookup:0"}}).steps.at(0);
  EXPECT_EQ(lookup.method, "lookup");
  EXPECT_EQ(search.method, "search");
  EXPECT_LT(lookup.cycles.total(), search.cycles.total() / 4);
  EXPECT_EQ(reportOf(gatherOf("float[30522,768]", 0, "int64[128]")).steps.at(0).method, "search");
}

TEST(Lookup, GivesTheRowsWhereverTheyLie) {
  for (const std::string type : {"int64", "int32"}) {
    const auto executable = Compiler::compile(gatherOf("float[2,20000,37]", 1, type + "[2]"), {});
    ASSERT_EQ(reportOf(executable).steps.at(0).method, "lookup");
    std::vector<float> counting(std::size_t{2} * 20000 * 37);
    std::iota(counting.begin(), counting.end(), 0);
    const Array table = Array::of({DataType::F32, {2, 20000, 37}}, counting);
    const TensorType indexType{dataTypeNamed(type), {2}};
    // Row 27 straddles the first two tiles.
    const Array expected = tabulate({DataType::F32, {2, 2, 37}}, [](const Shape& at) {
      return (at[0] * 20000 + (at[1] == 0 ? 27 : 19999)) * 37 + at[2];
    });
    for (const auto& outputs : runOnBothSimulators(executable, {table, Array::of(indexType, {27, -1})}))
      EXPECT_TRUE(isClose(outputs[0], expected, 0, 0));
    runtime::ModelRunner tiles = runnerOn("tiles", executable);
    EXPECT_ERROR(execute(tiles, {table, Array::of(indexType, {0, 20000})}), "index 20000 is out of range");
  }
}

}  // namespace
}  // namespace poprt::test
