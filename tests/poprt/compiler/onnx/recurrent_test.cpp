// For the CPU a recurrent layer is one step. For the tiles it is unrolled, and ONNX's own tests check that.
#include "runtime/device/linked_program.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

struct RecurrentCase {
  std::string operation;  // With its attributes.
  int gates = 1;
  int directions = 1;
  int hidden = 5;
  bool takesEveryInput = true;

  /// R is an initializer if `random` is given, and otherwise an input.
  std::string model(Random* random) const {
    const int columns = gates * hidden;
    const bool isLstm = gates == 4;
    std::string inputs = formatted("float[t,b,3] x, float[{0},{1},3] w", directions, columns);
    if (takesEveryInput) {
      inputs +=
          formatted(", float[{0},{1}] bias, int32[b] lengths, float[{0},b,{2}] h", directions, 2 * columns, hidden);
      if (isLstm) inputs += formatted(", float[{0},b,{1}] c, float[{0},{2}] p", directions, hidden, 3 * hidden);
    }
    const std::string r = formatted("float[{},{},{}] r", directions, columns, hidden);
    std::string values;
    for (int index = 0; random != nullptr && index < directions * columns * hidden; ++index)
      values += formatted("{}{}", index == 0 ? "" : ",", static_cast<double>(random->between(-9, 9)) / 20);
    const std::string_view more = !takesEveryInput ? "" : isLstm ? ", bias, lengths, h, c, p" : ", bias, lengths, h";
    return onnxModel(formatted("g ({}) => (float[?,?,?,?] y, float[?,?,?] last{}) {} {{ y, last{} = {}(x, w, r{}) }}",
                               random != nullptr ? inputs : inputs + ", " + r, isLstm ? ", float[?,?,?] memory" : "",
                               random != nullptr ? formatted("<{} = {{{}}}>", r, values) : "", isLstm ? ", memory" : "",
                               operation, more));
  }
};

void expectLoopEqualsUnrolled(const std::string& model, const char* precision, double tolerance) {
  const auto archive = Compiler::compile(model, {}, {.precision = precision});
  const std::vector<Step> steps = device::link(archive->getPopefModel()).program.steps;
  EXPECT_TRUE(
      std::ranges::any_of(steps, [](const Step& step) { return std::holds_alternative<Recurrence>(step.primitive); }));
  runtime::ModelRunner open(archive);
  Random random;
  for (const auto& [length, batch] : {std::pair<int64_t, int64_t>(1, 1), {4, 9}}) {
    CompilerOptions options{.ipuVersion = "cpu", .dimensions = {{"t", length}, {"b", batch}}};
    options.constantWeights = false;  // Which unrolls it too, with no plan to wait for.
    runtime::ModelRunner fixed(Compiler::compile(model, {}, options));
    std::vector<Array> inputs;
    for (const runtime::InputDesc& desc : fixed.getExecuteInputs()) {
      const TensorType type{desc.dataType, desc.shape};
      inputs.push_back(desc.name == "lengths" ? Array::of(type, random.sizes(batch, 1, length))
                                              : randomArray(random, type));
    }
    const std::vector<Array> expected = runShaped(fixed, inputs);
    for (std::size_t index = 0; const Array& output : runShaped(open, inputs))
      EXPECT_TRUE(isClose(output, expected.at(index++), tolerance, tolerance));
  }
}

// ONNX leaves both open. These are ONNX Runtime's answers.
TEST(RecurrentLayers, AnEmptySequenceEndsWithZerosAndALongOneIsRefused) {
  const std::string model = onnxModel(R"(
    g (float[t,2,1] x, int32[2] lengths) => (float[1,2,1] last)
      <float[1,1,1] w = {1}, float[1,2] bias = {0, 0}, float[1,2,1] h = {5, 5}> {
      y, last = RNN<activations = ["Relu"]>(x, w, w, bias, lengths, h)
    })");
  for (const CompilerOptions& options : {CompilerOptions(), CompilerOptions{.dimensions = {{"t", 1}}}}) {
    runtime::ModelRunner runner(Compiler::compile(model, {}, options));
    const auto send = [&](const Shape& lengths) {
      return runShaped(runner, {floats({1, 2, 1}, {1, 2}), Array::of({DataType::S32, {2}}, lengths)}).at(0);
    };
    EXPECT_TRUE(isClose(send({0, 1}), floats({1, 2, 1}, {0, 7})));
    EXPECT_ERROR(send({2, 1}), "out of range");
    EXPECT_ERROR(send({-1, 1}), "out of range");
  }
}

TEST(RecurrentLayers, ALoopEqualsTheUnrolledSteps) {
  const std::vector<RecurrentCase> cases = {
      {"RNN"},
      {R"(RNN<direction = "bidirectional", activations = ["Elu", "HardSigmoid"], activation_alpha = [0.5, 0.3]>)", 1,
       2},
      {"GRU", 3},
      {R"(GRU<linear_before_reset = 1, direction = "reverse", clip = 0.8>)", 3},
      {.operation = "LSTM", .gates = 4, .takesEveryInput = false},
      {R"(LSTM<direction = "bidirectional", input_forget = 1>)", 4, 2},
      {R"(LSTM<activations = ["HardSigmoid", "Softplus", "LeakyRelu"], clip = 2.0>)", 4},
  };
  Random random;
  for (const RecurrentCase& each : cases) {
    SCOPED_TRACE(each.operation);
    expectLoopEqualsUnrolled(each.model(nullptr), "fp32", 1e-4);
    expectLoopEqualsUnrolled(each.model(&random), "fp32", 1e-4);
  }
  expectLoopEqualsUnrolled(cases.back().model(&random), "fp16", 2e-2);
  expectLoopEqualsUnrolled(RecurrentCase{"GRU", 3, 1, 270}.model(nullptr), "fp32", 1e-2);  // More than one block.
  // Threads share these, and their gates do not start on a panel.
  expectLoopEqualsUnrolled(RecurrentCase{"LSTM", 4, 1, 50}.model(&random), "fp32", 1e-3);
  expectLoopEqualsUnrolled(RecurrentCase{"GRU", 3, 1, 53}.model(&random), "fp32", 1e-3);
}

}  // namespace
}  // namespace poprt::test
