// Runs ONNX's backend tests and our own cases/. Each must give the expected values in both simulators, or be refused.
// passing.txt lists those that must pass, and any other that does pass must be added to it.
#include <set>

#include <onnx/onnx_pb.h>

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

namespace fs = std::filesystem;

Array readTensor(const fs::path& path) {
  onnx::TensorProto tensor;
  EXPECT_TRUE(tensor.ParseFromString(readFile(path))) << path;
  const TensorType type{static_cast<DataType>(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}};
  if (tensor.has_raw_data())
    return {type, popef::io::Bytes::copyOf(tensor.raw_data().data(), tensor.raw_data().size())};
  if (type.element == DataType::F16)
    return {type, Array::of({DataType::U16, type.shape}, tensor.int32_data()).evaluate()};
  if (type.element == DataType::F32) return Array::of(type, tensor.float_data());
  return type.element == DataType::S64 ? Array::of(type, tensor.int64_data()) : Array::of(type, tensor.int32_data());
}

std::vector<std::string> inputNames(const fs::path& modelPath) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(readFile(modelPath)));
  std::vector<std::string> names;
  for (const auto& input : model.graph().input()) names.push_back(input.name());
  for (const auto& initializer : model.graph().initializer()) std::erase(names, initializer.name());
  return names;
}

/// Returns the refusal, if there is one. An input is bound only where the compiler asks for that.
std::optional<std::string> runCase(const fs::path& model, const fs::path& data) {
  const std::vector<std::string> names = inputNames(model);
  const auto input = [&](std::size_t index) { return readTensor(data / formatted("input_{}.pb", index)); };
  CompilerOptions options;
  std::shared_ptr<Executable> executable;
  while (!executable) {
    std::string refusal = errorFrom<Error>([&] { executable = Compiler::compile(model, {}, options); });
    const std::size_t advice = std::min(refusal.find("--bind"), refusal.find("--input_shape"));
    const std::size_t given = options.boundInputs.size() + options.inputShapes.size();
    for (std::size_t index = 0; advice != std::string::npos && index < names.size(); ++index) {
      if (refusal.find("--bind") != advice) {
        options.inputShapes[names[index]] = input(index).type().shape;
      } else if (refusal.find('\'' + names[index] + '\'', advice) != std::string::npos) {
        options.boundInputs[names[index]] = {input(index).type().info(), std::string(input(index).evaluate().text())};
      }
    }
    if (!executable && options.boundInputs.size() + options.inputShapes.size() == given) return refusal;
  }

  std::vector<Array> inputs;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (!options.boundInputs.contains(names[index])) inputs.push_back(input(index));
  }
  for (const std::vector<Array>& outputs : runOnBothSimulators(executable, inputs)) {
    for (int index = 0; const Array& output : outputs) {
      const bool half = output.type().element == DataType::F16;
      EXPECT_TRUE(isClose(output, readTensor(data / formatted("output_{}.pb", index++)), half ? 1e-2 : 1e-3,
                          half ? 1e-2 : 1e-5));
    }
  }
  return std::nullopt;
}

void runSuite(const fs::path& folder) {
  std::set<std::string> expected;
  std::istringstream list(readFile("tests/conformance/passing.txt"));
  for (std::string name; list >> name;) {
    if (fs::path(name).parent_path() == folder.filename()) expected.insert(name);
  }
  EXPECT_FALSE(expected.empty());

  for (const auto& entry : fs::directory_iterator(folder)) {
    if (!entry.is_directory()) continue;
    const std::string name = folder.filename() / entry.path().filename();
    SCOPED_TRACE(name);
    std::optional<std::string> refusal;
    EXPECT_NO_THROW(refusal = runCase(entry.path() / "model.onnx", entry.path() / "test_data_set_0"));
    if (refusal) std::cout << "refused " << name << ": " << *refusal << '\n';
    if (!refusal && expected.erase(name) == 0) ADD_FAILURE() << "add to passing.txt: " << name;
  }
  EXPECT_THAT(expected, testing::IsEmpty()) << "these no longer pass";
}

const fs::path kOnnxTests = "external/environment/onnx_tests";

TEST(Conformance, OnnxNodeTests) { runSuite(kOnnxTests / "node"); }
TEST(Conformance, OnnxSimpleModels) { runSuite(kOnnxTests / "simple"); }
TEST(Conformance, ModulesFromPyTorch) { runSuite(kOnnxTests / "pytorch-converted"); }
TEST(Conformance, OperatorsFromPyTorch) { runSuite(kOnnxTests / "pytorch-operator"); }
TEST(Conformance, OurCases) { runSuite("tests/conformance/cases"); }

}  // namespace
}  // namespace poprt::test
