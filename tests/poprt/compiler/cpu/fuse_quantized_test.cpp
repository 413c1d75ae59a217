// Which steps are left. python/quantized_test.py compares whole networks with ONNX Runtime.
#include "runtime/base/text.hpp"
#include "runtime/device/linked_program.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

/// Its nodes start from `c`, which is {-5.25, 0.75, 3, 50.25}.
void expectQuantizedSteps(const std::string& nodes, const std::string& steps, const std::vector<double>& expected) {
  const std::string model = onnxModel(R"(g (int8[1,1,4] q) => (float[?,?,?] y)
    <float s = {0.25}, float half = {0.5}, float two = {2}, float minus = {-1}, int8 z = {-3}, int8 odd = {1}, int8[1,1,1] w = {3}, float one = {1}> {
    x = DequantizeLinear(q, s, z)  filter = DequantizeLinear(w, one)  c = Conv(x, filter) )" +
                                      nodes + "}");
  const auto executable = Compiler::compile(model, {});
  const Array input = Array::of({DataType::S8, {1, 1, 4}}, {-10, -2, 1, 64});
  EXPECT_TRUE(isClose(compileAndRun(model, {input})[0], floats({1, 1, std::ssize(expected)}, expected))) << nodes;
  const Program program = device::link(executable->getPopefModel()).program;
  EXPECT_EQ(join(program.steps, " ", [](const Step& step) { return nameOf(step.primitive); }), steps) << nodes;
}

TEST(FuseQuantized, TakesInRequantisingAndResiduals) {
  const std::string levels = "l = QuantizeLinear(c, half, odd)  d = DequantizeLinear(l, half, odd) ";
  expectQuantizedSteps(levels + "y = Relu(d)", "quantized_product", {0, 1, 3, 50});
  expectQuantizedSteps(levels + "r = QuantizeLinear(d, two, z)  y = DequantizeLinear(r, two, z)", "quantized_product",
                       {-4, 0, 4, 50});
  expectQuantizedSteps(
      R"(v = Constant<value = int8[1,1,1] {1}>()  other = DequantizeLinear(v, one)  same = Conv(x, other)
    k = QuantizeLinear(same, s, z)  e = DequantizeLinear(k, s, z) )" +
          levels + "a = Add(e, d)  r = QuantizeLinear(a, half, z)  y = DequantizeLinear(r, half, z)",
      "quantized_product quantized_product", {-7, 1, 4, 65});
  expectQuantizedSteps(levels + "p = MaxPool<kernel_shape = [2], strides = [2]>(d)  y = Identity(p)",
                       "quantized_product pool elementwise", {1, 50});
}

TEST(FuseQuantized, LeavesWhatHasNoPlace) {
  expectQuantizedSteps("r = Relu(c)  y = Mul(r, minus)", "quantized_product elementwise", {0, -0.75, -3, -50.25});
  expectQuantizedSteps("y = Sub(two, c)", "quantized_product elementwise", {7.25, 1.25, -1, -48.25});
  expectQuantizedSteps("r = Relu(c)  y = Add(r, c)", "quantized_product elementwise", {-5.25, 1.5, 6, 100.5});
}

}  // namespace
}  // namespace poprt::test
