#include <regex>

#include "poprt/compiler/onnx/importer.hpp"
#include "runtime/device/linked_program.hpp"
#include "runtime/device/simulated_device.hpp"
#include "tests/random/generator.hpp"
#include "tests/support/models.hpp"
#include "tests/support/trials.hpp"

namespace poprt::test {
namespace {

/// One in three is shared among IPUs.
CompilerOptions optionsFor(uint64_t seed) {
  if (seed % 3 != 0) return {};
  Random random(seed);
  return {.numIpus = random.between(2, 4),
          .batchesPerStep = 4,
          .numIOTiles = random.pick({0, 32}),
          .groupHostSync = random.flip(),
          .enablePipelining = random.flip(),
          .virtualGraphMode = "auto"};
}

TEST(RandomGraphs, OptimisedResultsEqualUnoptimisedOnes) {
  for (int seed = 0; seed < trialsOf(200); ++seed) {
    const std::string text = randomGraph(seed);
    SCOPED_TRACE(formatted("seed {}: {}", seed, text));
    const std::string model = onnxModel(text);
    const compiler::Graph unoptimised = compiler::onnx::importModel(model, {}, {}).graph;
    Random random(seed);
    std::vector<Array> inputs;
    compiler::InputValues named;
    for (const compiler::Node& node : unoptimised.nodes) {
      if (node.isInput()) named.emplace(node.name, inputs.emplace_back(randomArray(random, node.type)));
    }
    const std::vector<Array> expected = interpret(unoptimised, named);
    for (const std::vector<Array>& outputs :
         runOnBothSimulators(Compiler::compile(model, {}, optionsFor(seed)), inputs)) {
      ASSERT_EQ(outputs.size(), expected.size());
      for (std::size_t index = 0; index < outputs.size(); ++index)
        ASSERT_TRUE(isClose(outputs[index], expected[index], 1e-3, 1e-4)) << "output " << index;
    }
  }
}

std::vector<Array> compileAndRunOnCpu(const std::string& model, const std::vector<Array>& inputs,
                                      const CompilerOptions& options) {
  runtime::ModelRunner runner(Compiler::compile(model, {}, options));
  return runShaped(runner, inputs);
}

/// Gives each size from 2 on among the inputs a name: 3 becomes n3.
std::string withOpenInputs(const std::string& text) {
  const std::size_t end = text.find("=>");
  return std::regex_replace(text.substr(0, end), std::regex(R"(([\[,] ?)([2-9]|[1-9][0-9]+)(?=[\],]))"), "$1n$2") +
         text.substr(end);
}

/// Requests that have run alone, to be run again as one batch.
class SharedBatch {
 public:
  void add(const std::vector<Array>& inputs, const std::vector<Array>& outputs) {
    ++batch_.requests;
    for (const Array& input : inputs) {
      batch_.inputs.push_back(inputs_.emplace_back(input.evaluate()).data());
      batch_.inputShapes.push_back(input.type().shape);
    }
    for (const Array& output : outputs) {
      expected_.push_back(output);
      batch_.outputs.push_back(outputs_.emplace_back(popef::io::allocate(output.type().bytes())).get());
    }
  }

  void expectTheSame(Executable& executable) const {
    if (batch_.requests < 2 || device::link(executable.getPopefModel()).program.hasControlSteps()) return;
    const auto device = device::makeSimulatedDevice("", 1);
    device->load(executable.getPopefModel());
    device->run(batch_);
    for (std::size_t index = 0; const Array& expected : expected_)
      EXPECT_TRUE(isClose(fromRawBytes(expected.type(), batch_.outputs[index++]), expected, 1e-3, 1e-4));
  }

 private:
  model_runtime::Batch batch_;
  std::vector<popef::io::Bytes> inputs_;
  std::vector<std::shared_ptr<std::byte>> outputs_;
  std::vector<Array> expected_;
};

TEST(RandomGraphs, AnOpenArchiveEqualsOneCompiledForEachShape) {
  int compared = 0;
  for (int seed = 0; seed < trialsOf(300); ++seed) {
    const std::string text = withOpenInputs(randomGraph(seed));
    SCOPED_TRACE(formatted("seed {}: {}", seed, text));
    const std::string model = onnxModel(text);
    std::optional<runtime::ModelRunner> open;
    std::shared_ptr<Executable> archive;
    errorFrom<Error>([&] { open.emplace(archive = Compiler::compile(model, {})); });
    SharedBatch shared;
    Random random(seed);
    for (int trial = 0; open && trial < 8; ++trial) {
      // The first trial has the generator's own sizes, and each other changes some.
      CompilerOptions options{.ipuVersion = "cpu"};
      std::vector<Array> inputs;
      for (const runtime::InputDesc& desc : open->getExecuteInputs()) {
        Shape shape = desc.shape;
        for (std::size_t axis = 0; axis < desc.axisNames.size(); ++axis) {
          const std::string& name = desc.axisNames[axis];
          if (name.empty()) continue;
          const bool changes = trial > 0 && random.between(0, 2) == 0;
          shape[axis] = options.dimensions.try_emplace(name, changes ? random.between(0, 9) : std::stoi(name.substr(1)))
                            .first->second;
        }
        inputs.push_back(randomArray(random, {desc.dataType, shape}));
      }
      SCOPED_TRACE(testing::PrintToString(options.dimensions));
      std::vector<Array> expected;
      std::vector<Array> outputs;
      const std::string refusal = errorFrom<Error>([&] { expected = compileAndRunOnCpu(model, inputs, options); });
      const std::string failure = errorFrom<Error>([&] { outputs = runShaped(*open, inputs); });
      // Where a size is 0, an open archive may refuse what a fixed one folds away, and the other way round.
      if (outputs.size() != expected.size() &&
          std::ranges::any_of(options.dimensions, [](const auto& each) { return each.second == 0; }))
        continue;
      // An open archive checks only the branch that it takes.
      if (refusal.find("(If)") != std::string::npos) continue;
      ASSERT_EQ(outputs.size(), expected.size()) << refusal << '\n' << failure;
      for (std::size_t index = 0; index < outputs.size(); ++index)
        ASSERT_TRUE(isClose(outputs[index], expected[index], 1e-3, 1e-4)) << "output " << index;
      compared += outputs.empty() ? 0 : 1;
      if (!outputs.empty() && !options.dimensions.empty()) shared.add(inputs, outputs);
    }
    if (open) shared.expectTheSame(*archive);
  }
  EXPECT_GT(compared, trialsOf(300));
}

}  // namespace
}  // namespace poprt::test
