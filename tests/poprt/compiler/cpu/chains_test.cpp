#include "poprt/compiler/onnx/importer.hpp"
#include "runtime/device/linked_program.hpp"
#include "runtime/program/tile_plan.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

TEST(Chains, KeepValuesAndLeaveTheTilePlanAlone) {
  const std::string model = onnxModel(R"(
    g (float[1,1,200,180] x) => (float[1,1,200,180] y)
    <float[4,1,1,1] up = {1, -2, 3, 0.5}, float[1,4,1,1] down = {0.5, 1, -1, 2}, int64[1] all = {-1}> {
      wide = Conv(x, up)
      flat = Reshape(wide, all)
      pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(wide)
      narrow = Conv(pooled, down)
      y = Add(narrow, x)
    })");
  Random random;
  const Array x = randomFloats(random, {1, 1, 200, 180});
  // A step whose result is needed elsewhere feeds no other.
  for (const auto& [outputs, chained] : {std::pair(std::vector<std::string>{"y"}, 2), {{"y", "flat"}, 1}}) {
    const auto executable = Compiler::compile(model, outputs);
    const Program program = device::link(executable->getPopefModel()).program;
    EXPECT_EQ(std::ranges::count(program.steps, true, &Step::feedsNext), chained);
    EXPECT_EQ(std::ranges::count(program.tilePlan->program.steps, true, &Step::feedsNext), 0);
    runtime::ModelRunner runner(executable);
    const std::vector<Array> expected = interpret(compiler::onnx::importModel(model, outputs, {}).graph, {{"x", x}});
    for (std::size_t index = 0; const Array& output : execute(runner, {x}))
      EXPECT_TRUE(isClose(output, expected.at(index++)));
  }
}

}  // namespace
}  // namespace poprt::test
