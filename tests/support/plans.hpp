// Models that give the tile planner something to decide, and a look at what it decided.
#pragma once

#include "poprt/report/report.hpp"
#include "runtime/device/linked_program.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {

inline report::Report reportOf(const std::shared_ptr<Executable>& executable) {
  return report::makeReport("g", device::link(executable->getPopefModel()).program);
}

inline report::Report reportOf(const std::string& model, const CompilerOptions& options = {}) {
  return reportOf(Compiler::compile(model, {}, options));
}

/// Equal layers, whose results are x1, x2 and so on. Each uses the input `late` at its end.
inline std::string repeatedBlocks(int layers) {
  std::string nodes;
  for (int layer = 0; layer < layers; ++layer) {
    nodes += formatted(
        "a{0} = MatMul(x{0}, w)\n b{0} = Softmax(a{0})\n c{0} = MatMul(w, b{0})\n d{0} = Tanh(c{0})\n e{0} = "
        "MatMul(d{0}, w)\n f{0} = Softmax(e{0})\n x{1} = Sub(f{0}, late)\n",
        layer, layer + 1);
  }
  return onnxModel(formatted("g (float[32,32] x0, float[32,32] w, float[32,32] late) => (float[32,32] x{}) {{ {} }}",
                             layers, nodes));
}

/// Makes each of its large tensors before it reduces any.
inline std::string wideBranches(int branches) {
  std::string large;
  std::string small;
  std::string names;
  for (int branch = 0; branch < branches; ++branch) {
    large += formatted("large{} = MatMul(column, row)\n", branch);
    small += formatted("small{0} = ReduceMax(large{0})\n", branch);
    names += formatted("{}small{}", branch > 0 ? ", " : "", branch);
  }
  return onnxModel(
      formatted("g (float[96,1] column, float[1,96] row) => (float[?,?] y) {{ {} {} y = Concat<axis = 0>({}) }}", large,
                small, names));
}

/// On seeded inputs, both simulators must give what the cpu target does.
inline void expectValuesAsOnCpu(const std::string& model, const std::shared_ptr<Executable>& executable) {
  runtime::ModelRunner plain(Compiler::compile(model, {}, {.ipuVersion = "cpu"}));
  Random random;
  std::vector<Array> inputs;
  for (const runtime::InputDesc& input : plain.getExecuteInputs())
    inputs.push_back(randomArray(random, {input.dataType, input.shape}));
  const std::vector<Array> expected = execute(plain, inputs);
  for (const std::vector<Array>& outputs : runOnBothSimulators(executable, inputs)) {
    for (std::size_t index = 0; index < expected.size(); ++index)
      EXPECT_TRUE(isClose(outputs[index], expected[index], 1e-3, 1e-4));
  }
}

}  // namespace poprt::test
