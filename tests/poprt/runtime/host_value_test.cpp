#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

using runtime::HostMap;
using runtime::HostSequence;
using runtime::HostStrings;
using runtime::HostTensor;
using Words = std::vector<std::string>;

/// Through an archive, which must keep the description.
runtime::ModelRunner runnerForValues(const std::string& graph) {
  const auto archive = std::make_shared<std::stringstream>();
  Compiler::compileAndExport(onnxModel(graph, 20), {}, *archive);
  return {std::make_shared<Executable>(archive)};
}

HostTensor floatTensor(Shape shape, const std::vector<float>& values) {
  return HostTensor::copyOf({std::move(shape), values});
}

TEST(HostValues, CarryAnyBytesAsStrings) {
  runtime::ModelRunner runner =
      runnerForValues("g (string[n] a, string b) => (string[n] y) { y = StringConcat(a, b) }");
  const std::string odd("\xff\0", 2);
  const auto outputs = runner.runValues({{"a", HostStrings{{3}, {"", "é", odd}}}, {"b", HostStrings{{}, {"!"}}}});
  EXPECT_EQ(std::get<HostStrings>(outputs.at("y")).strings, (Words{"!", "é!", odd + "!"}));
  EXPECT_EQ(typeNameOf(runner.getDescription().outputs[0]), "tensor(string)");
  EXPECT_EQ(runner.getDescription().inputs[0].axisNames, Words{"n"});
}

TEST(HostValues, CarryMapsBothWays) {
  runtime::ModelRunner runner = runnerForValues(R"(g (map(string, float) x) => (seq(map(string, float)) y) {
    row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "a", "c"]>(x)
    y = ai.onnx.ml.ZipMap<classlabels_strings = ["B", "A", "C"]>(row) })");
  const auto outputs =
      runner.runValues({{"x", HostMap{HostStrings{{3}, {"a", "z", "b"}}, floatTensor({3}, {1, 2, 3})}}});
  const auto& maps = std::get<HostMap>(outputs.at("y"));
  EXPECT_EQ(std::get<HostStrings>(maps.keys).strings, (Words{"B", "A", "C"}));
  EXPECT_THAT(std::get<HostTensor>(maps.values).toVector<float>(), ElementsAre(3, 1, 0));
  EXPECT_EQ(typeNameOf(runner.getDescription().outputs[0]), "seq(map(string,tensor(float)))");
}

TEST(HostValues, MayLeaveOutAnOptional) {
  runtime::ModelRunner runner =
      runnerForValues("g (optional(float[2]) x) => (optional(float[2]) y) { y = Identity(x) }");
  EXPECT_TRUE(std::holds_alternative<std::monostate>(runner.runValues({}).at("y")));
  EXPECT_THAT(std::get<HostTensor>(runner.runValues({{"x", floatTensor({2}, {4, 5})}}).at("y")).toVector<float>(),
              ElementsAre(4, 5));
}

TEST(HostValues, AreRefusedByName) {
  runtime::ModelRunner runner = runnerForValues(
      "g (seq(float[2,n]) x, string[m] s) => (int64 y, bool[m] z) { y = SequenceLength(x) z = Equal(s, s) }");
  const HostStrings one{{1}, {"a"}};
  EXPECT_ERROR(runner.runValues({{"x", HostSequence()}}), "input 's' is missing");
  EXPECT_ERROR(runner.runValues({{"x", HostSequence()}, {"s", one}, {"t", one}}), "unknown input 't'");
  EXPECT_ERROR(runner.runValues({{"x", one}, {"s", one}}), "input 'x': it is not a seq(tensor(float))");
  EXPECT_ERROR(runner.runValues({{"x", HostSequence{one}}, {"s", one}}), "input 'x': it holds string");
  EXPECT_ERROR(runner.runValues({{"x", HostSequence{floatTensor({1, 1}, {0})}}, {"s", one}}), "a tensor of [1,1]");
  EXPECT_ERROR(runner.runValues({{"x", HostSequence()}, {"s", HostStrings{{2}, {"a"}}}}), "do not have the shape [2]");

  runtime::OutputTensors parts = splitIntoParts(runner.getDescription().inputs, {{"x", HostSequence()}, {"s", one}});
  parts.at("s:elements") = HostTensor::copyOf({{1}, Shape{2}});
  EXPECT_ERROR(runner.run({parts.begin(), parts.end()}), "outside its text");
}

}  // namespace
}  // namespace poprt::test
