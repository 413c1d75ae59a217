// Runs ONNX's backend tests and our own cases/, with no flags and then for a chip. Each must give the expected values,
// there in both simulators, or be refused. refused.txt and cpu_only.txt list the refusals. Any other fails the test,
// and so does a listed one that passes. The cases of random.txt expect NumPy's own draws, so they only have to run.
#include <map>
#include <set>

#include "tests/conformance/test_data.hpp"
#include "tests/support/trials.hpp"

namespace poprt::test {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> inputNames(const fs::path& modelPath) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(readFile(modelPath)));
  std::vector<std::string> names;
  for (const auto& input : model.graph().input()) names.push_back(input.name());
  for (const auto& initializer : model.graph().initializer()) std::erase(names, initializer.name());
  return names;
}

void expectOutputs(const std::vector<Array>& outputs, const fs::path& data) {
  for (int index = 0; const Array& output : outputs) {
    const bool half = output.type().element == DataType::F16 || output.type().element == DataType::BF16;
    EXPECT_TRUE(
        isClose(output, readTensor(data / formatted("output_{}.pb", index++)), half ? 1e-2 : 1e-3, half ? 1e-2 : 1e-5));
  }
}

/// The inputs of a data set that are not bound.
std::vector<Array> readInputs(const fs::path& data, const CompilerOptions& options) {
  std::vector<Array> inputs;
  for (int index = 0; const std::string& name : inputNames(data.parent_path() / "model.onnx")) {
    const fs::path file = data / formatted("input_{}.pb", index++);
    if (!options.boundInputs.contains(name)) inputs.push_back(readTensor(file));
  }
  return inputs;
}

/// With up to this many leading axes of each input left open, a case must be refused when compiling, or give the same.
bool passesWhenOpen(const fs::path& data, int axes, const CompilerOptions& fixed) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(readFile(data.parent_path() / "model.onnx")));
  for (auto& input : *model.mutable_graph()->mutable_input()) {
    auto& dimensions = *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    for (int axis = 0; axis < std::min(axes, dimensions.size()); ++axis) dimensions[axis].Clear();
  }
  std::shared_ptr<Executable> executable;
  errorFrom<Error>([&] {
    executable =
        Compiler::compile(model.SerializeAsString(), {}, {.ipuVersion = "cpu", .boundInputs = fixed.boundInputs});
  });
  if (!executable) return false;
  runtime::ModelRunner runner(executable);
  SCOPED_TRACE(formatted("with {} open axes", axes));
  expectOutputs(runShaped(runner, readInputs(data, fixed)), data);
  return true;
}

struct Tally {
  int passed = 0;
  int withAxesBound = 0;
  int onTiles = 0;
  int withFirstAxisOpen = 0;
  int withAllAxesOpen = 0;
};

/// Null if it is refused. An input is bound, or given its shape, only where the compiler asks for that.
std::shared_ptr<Executable> compileAsAdvised(const fs::path& data, CompilerOptions& options, std::string& refusal) {
  const fs::path model = data.parent_path() / "model.onnx";
  const std::vector<std::string> names = inputNames(model);
  const auto input = [&](std::size_t index) { return readTensor(data / formatted("input_{}.pb", index)); };
  std::shared_ptr<Executable> executable;
  while (!executable) {
    refusal = errorFrom<Error>([&] { executable = Compiler::compile(model, {}, options); });
    const std::size_t advice = std::min(refusal.find("--bind"), refusal.find("shapes must be static, so add"));
    const std::size_t given = options.boundInputs.size() + options.inputShapes.size();
    for (std::size_t index = 0; advice != std::string::npos && index < names.size(); ++index) {
      if (refusal.find("--bind") != advice) {
        options.inputShapes[names[index]] = input(index).type().shape;
      } else if (refusal.find('\'' + names[index] + '\'', advice) != std::string::npos) {
        options.boundInputs[names[index]] = {input(index).type().info(), std::string(input(index).evaluate().text())};
      }
    }
    if (options.boundInputs.size() + options.inputShapes.size() == given) break;
  }
  return executable;
}

/// Each line of a list is a test's name, and perhaps the start of its refusal.
std::map<std::string, std::string> readList(const std::string& file) {
  std::map<std::string, std::string> listed;
  std::istringstream list(readFile("tests/conformance/" + file));
  for (std::string name, reason; list >> name && std::getline(list, reason);) listed[name] = reason.erase(0, 1);
  return listed;
}

void expectAsListed(const std::string& file, const std::string& name, bool isRefused, const std::string& refusal) {
  const std::map<std::string, std::string> list = readList(file);
  if (isRefused && (!list.contains(name) || !refusal.starts_with(list.at(name))))
    ADD_FAILURE() << "not in " << file << ": " << name << ' ' << refusal;
  if (!isRefused && list.contains(name)) ADD_FAILURE() << "passes, so take it off " << file << ": " << name;
}

/// One runner takes all of the case's data sets. Returns false if one is refused.
bool runDataSets(const std::shared_ptr<Executable>& executable, const fs::path& folder, const CompilerOptions& options,
                 bool isRandom, std::string& refusal) {
  runtime::ModelRunner runner(executable);
  for (const fs::path& data : std::set<fs::path>(fs::directory_iterator(folder), fs::directory_iterator{})) {
    if (!data.filename().string().starts_with("test_data_set")) continue;
    SCOPED_TRACE(data);
    std::vector<Array> outputs;
    refusal = errorFrom<Error>([&] { outputs = runShaped(runner, readInputs(data, options)); });
    if (outputs.empty()) return false;
    if (!isRandom) expectOutputs(outputs, data);
    EXPECT_EQ(outputs[0].type(), readTensor(data / "output_0.pb").type());
  }
  return true;
}

std::vector<runtime::AnyTensor> tensorsIn(const runtime::HostValue& value) {
  if (const auto* tensor = std::get_if<runtime::HostTensor>(&value)) return {*tensor};
  if (const auto* strings = std::get_if<runtime::HostStrings>(&value)) return {*strings};
  if (const auto* map = std::get_if<runtime::HostMap>(&value)) return {map->keys, map->values};
  return std::holds_alternative<std::monostate>(value) ? runtime::HostSequence()
                                                       : std::get<runtime::HostSequence>(value);
}

void expectSameValue(const runtime::HostValue& actual, const runtime::HostValue& expected) {
  ASSERT_EQ(actual.index(), expected.index());
  const std::vector<runtime::AnyTensor> wanted = tensorsIn(expected);
  ASSERT_EQ(tensorsIn(actual).size(), wanted.size());
  const auto asArray = [](const runtime::AnyTensor& any) {
    const auto& tensor = std::get<runtime::HostTensor>(any);
    return fromRawBytes(TensorType::from(tensor.info), tensor.memory.data.get());
  };
  for (auto other = wanted.begin(); const runtime::AnyTensor& tensor : tensorsIn(actual)) {
    if (const auto* strings = std::get_if<runtime::HostStrings>(&tensor)) {
      EXPECT_EQ(strings->shape, std::get<runtime::HostStrings>(*other).shape);
      EXPECT_EQ(strings->strings, std::get<runtime::HostStrings>(*other++).strings);
    } else {
      EXPECT_TRUE(isClose(asArray(tensor), asArray(*other++), 1e-3, 1e-5));
    }
  }
}

/// For a case with strings, sequences, maps or optionals. An input that declares no rank is given that of its data.
void runOnValues(const fs::path& data, const popef::ModelDescription& model) {
  runtime::HostValues inputs;
  CompilerOptions options;
  for (const popef::ValueInfo& input : model.inputs) {
    const runtime::HostValue value = readValue(data / formatted("input_{}.pb", inputs.size()), input);
    const runtime::HostSequence tensors = tensorsIn(inputs[input.name] = value);
    if (!input.shape && !tensors.empty())
      options.inputShapes[input.name] = Shape(std::get<runtime::HostTensor>(tensors[0]).shape().size(), -1);
    if (!input.shape && tensors.empty()) options.inputShapes[input.name] = {-1};
  }
  const runtime::HostValues outputs =
      runtime::ModelRunner(Compiler::compile(data.parent_path() / "model.onnx", {}, options)).runValues(inputs);
  for (int index = 0; const popef::ValueInfo& output : model.outputs)
    expectSameValue(outputs.at(output.name), readValue(data / formatted("output_{}.pb", index++), output));
}

void runCase(const std::string& name, const fs::path& folder, Tally& tally) {
  if (const popef::ModelDescription model = Compiler::describe(folder / "model.onnx");
      std::ranges::any_of(model.inputs, &popef::ValueInfo::hasParts) ||
      std::ranges::any_of(model.outputs, &popef::ValueInfo::hasParts)) {
    bool runs = false;
    const std::string refusal = errorFrom<Error>([&] {
      for (const fs::path& data : fs::directory_iterator(folder)) {
        if (fs::is_directory(data)) runOnValues(data, model);
      }
      runs = true;
    });
    tally.passed += runs ? 1 : 0;
    return expectAsListed("refused.txt", name, !runs, refusal);
  }
  const fs::path data = folder / "test_data_set_0";
  const bool isRandom = readList("random.txt").contains(name);
  CompilerOptions plain;
  std::string refusal;
  std::shared_ptr<Executable> executable = compileAsAdvised(data, plain, refusal);
  const bool runs = executable && runDataSets(executable, folder, plain, isRandom, refusal);
  expectAsListed("refused.txt", name, !runs, refusal);
  if (!runs || isRandom) return;
  for (const auto& [input, value] : plain.boundInputs) EXPECT_THAT(input, testing::AnyOf("axis", "axes"));
  ++tally.passed;
  tally.withAxesBound += plain.boundInputs.empty() ? 0 : 1;
  tally.withFirstAxisOpen += passesWhenOpen(data, 1, plain) ? 1 : 0;
  tally.withAllAxesOpen += passesWhenOpen(data, kMaxRank, plain) ? 1 : 0;

  CompilerOptions forChip = plain;
  forChip.ipuVersion = "ipu21";
  if (executable->getPopefModel()->metadata.ipuVersion() == 0) executable = compileAsAdvised(data, forChip, refusal);
  expectAsListed("cpu_only.txt", name, !executable, refusal);
  if (!executable) return;
  for (const std::vector<Array>& outputs : runOnBothSimulators(executable, readInputs(data, forChip)))
    expectOutputs(outputs, data);
  ++tally.onTiles;
}

/// In a sample, the first and then every eighth of the cases whose names start alike, as in test_attention_.
std::vector<fs::path> casesIn(const fs::path& folder) {
  const std::set<fs::path> sorted(fs::directory_iterator(folder), fs::directory_iterator{});
  std::map<std::string, int> seen;
  std::vector<fs::path> cases;
  for (const fs::path& path : sorted) {
    const std::string name = path.filename();
    const std::string family = name.substr(0, name.find('_', std::size("test_")));
    if (fs::is_directory(path) && (!onlyASampleRuns() || seen[family]++ % 8 == 0)) cases.push_back(path);
  }
  return cases;
}

void runSuite(const fs::path& folder) {
  Tally tally;
  for (const fs::path& path : casesIn(folder)) {
    const std::string name = folder.filename() / path.filename();
    SCOPED_TRACE(name);
    EXPECT_NO_THROW(runCase(name, path, tally));
  }
  for (const char* file : {"refused.txt", "cpu_only.txt", "random.txt"}) {
    for (const auto& [name, reason] : readList(file))
      EXPECT_TRUE(fs::path(name).parent_path() != folder.filename() || fs::exists(folder.parent_path() / name)) << name;
  }
  EXPECT_GT(tally.withAllAxesOpen, tally.passed / 3);
  std::cout << folder.filename() << ": " << tally.passed << " pass, " << tally.withAxesBound
            << " of them with axes bound, " << tally.onTiles << " on the tiles, " << tally.withFirstAxisOpen
            << " with the first axis open and " << tally.withAllAxesOpen << " with all\n";
}

const fs::path kOnnxTests = "external/environment/onnx_tests";

TEST(Conformance, OnnxNodeTests) { runSuite(kOnnxTests / "node"); }
TEST(Conformance, OnnxSimpleModels) { runSuite(kOnnxTests / "simple"); }
TEST(Conformance, ModulesFromPyTorch) { runSuite(kOnnxTests / "pytorch-converted"); }
TEST(Conformance, OperatorsFromPyTorch) { runSuite(kOnnxTests / "pytorch-operator"); }
TEST(Conformance, OurCases) { runSuite("tests/conformance/cases"); }

}  // namespace
}  // namespace poprt::test
