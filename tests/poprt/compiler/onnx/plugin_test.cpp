// Registering is for good, so each test has names of its own. tests/install/ loads real libraries.
#include "poprt/compiler/rewrites.hpp"
#include "runtime/program/attributes.hpp"
#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

using plugin::Attributes;
using plugin::Cut;
using plugin::Node;
using Infos = std::vector<popef::TensorInfo>;

/// (x [R,C], bias [C]) -> [R], the sum of `scale * x + bias` along each row.
plugin::Operator rowSums(const std::string& type) {
  return {
      "local",
      type,
      {{"scale", 1.0F}},
      [](const Infos& inputs, const Attributes&) {
        return popef::TensorInfo(DataType::F32, {inputs.at(0).shape().at(0)});
      },
      [](const std::vector<plugin::Input>& inputs, const plugin::Output& output, const Attributes& attributes) {
        if (inputs[0].info.dataType() != DataType::F32) throw std::logic_error("not float32");
        const auto* x = static_cast<const float*>(inputs[0].data);
        if (x[0] == 13) throw std::domain_error("unlucky");
        for (float& sum : std::span(static_cast<float*>(output.data), output.info.numElements())) {
          sum = 0;
          for (const float bias : std::span(static_cast<const float*>(inputs[1].data), inputs[1].info.numElements()))
            sum += std::get<float>(attributes.at("scale")) * *x++ + bias;
        }
      }};
}

std::string modelWith(const std::string& node) {
  return onnxModel("g (float[40,2] x) => (float[40] y) <float[2] b = {1, 2}> { y = " + node + "(x, b) }");
}

Array counting(double first = 0) {
  return tabulate({DataType::F32, {40, 2}}, [&](const Shape& at) { return first + 2 * at[0] + at[1]; });
}

TEST(CustomOperator, RunsOnOneTileOrAsItsRuleCutsIt) {
  plugin::Operator cut = rowSums("Cut");
  cut.tilingRule = [](const Infos&, const Attributes&) { return std::vector<Cut>{{0, {0, Cut::kWhole}}}; };
  cut.cyclesPerElement = 100;
  plugin::registerOperator(cut);
  plugin::registerOperator(rowSums("Whole"));
  const Array expected = tabulate({DataType::F32, {40}}, [](const Shape& at) { return 2 * (4 * at[0] + 1) + 3; });
  for (const std::string type : {"Cut", "Whole"}) {
    for (const std::string precision : {"fp32", "fp16"}) {
      const auto executable =
          Compiler::compile(modelWith("local." + type + "<scale = 2.0>"), {}, {.precision = precision});
      EXPECT_EQ(reportOf(executable).steps.at(0).tiles > 1, type == "Cut");
      for (const auto& outputs : runOnBothSimulators(executable, {counting()}))
        EXPECT_TRUE(isClose(outputs[0], expected));
    }
  }
}

TEST(CustomOperator, ItsFaultsAreErrorsThatNameIt) {
  plugin::Operator faulty = rowSums("Faulty");
  plugin::registerOperator(faulty);
  EXPECT_ERROR(plugin::registerOperator(faulty), "already registered");
  EXPECT_ERROR(plugin::registerOperator({"local", "Empty"}), "needs a shape rule and a kernel");
  EXPECT_ERROR(Compiler::compile(modelWith("local.Faulty<tilt = 1>"), {}), "tilt");
  EXPECT_ERROR(Compiler::compile(modelWith("local.Faulty<scale = 1>"), {}), "'scale' is of the wrong kind");
  runtime::ModelRunner runner(Compiler::compile(modelWith("local.Faulty"), {}));
  EXPECT_THAT(errorFrom<Error>([&] { execute(runner, {counting(13)}); }), HasSubstr("local::Faulty: unlucky"));
  EXPECT_NO_THROW(execute(runner, {counting()}));

  faulty.type = "Miscut";
  faulty.cyclesPerElement = 100;
  faulty.tilingRule = [](const Infos&, const Attributes&) { return std::vector<Cut>{{0, {Cut::kWhole, Cut::kWhole}}}; };
  plugin::registerOperator(faulty);
  EXPECT_ERROR(Compiler::compile(modelWith("local.Miscut"), {}, {.ipuVersion = "ipu21"}),
               "does not agree with its shape rule");
  EXPECT_ERROR(plugin::loadLibrary("missing.so"), "cannot load plug-in 'missing.so'");
}

TEST(CustomOperator, IsNeverCached) {
  plugin::registerOperator(rowSums("Fresh"));
  const Folder cache;
  Compiler::compile(modelWith("local.Fresh"), {}, {.enableEngineCaching = true, .cachePath = cache / ""});
  EXPECT_THAT(cache.names(), ElementsAre());
}

TEST(CustomOperator, AnyAttributesSurviveTheArchive) {
  const Custom custom{"a b::%;=",
                      {{"i=;", int64_t{-7}},
                       {"f", 0.1F},
                       {"s", std::string("a\0\xff=;%41", 8)},
                       {"e", ""},
                       {"is", Shape{1, -2}},
                       {"fs", std::vector<float>()}}};
  const Primitive read = makePrimitive(Custom::kName, attributesOf(custom));
  EXPECT_EQ(std::get<Custom>(read).name, custom.name);
  EXPECT_TRUE(std::get<Custom>(read).attributes == custom.attributes);
}

TEST(Pattern, SeesTypesAndConstantsAndReplacesWhatWeLack) {
  plugin::registerPattern("Widen", [](plugin::Graph& graph, const Node& node) -> std::optional<std::vector<Node>> {
    if (node.type != "Unknown") return std::nullopt;
    EXPECT_EQ(graph.producerOf(node.inputs[0])->type, "Neg");
    EXPECT_EQ(graph.typeOf(node.inputs[0]), popef::TensorInfo(DataType::F32, {2}));
    EXPECT_FALSE(graph.typeOf(node.outputs[0]));
    EXPECT_FALSE(graph.valueOf(node.inputs[0]));
    const std::string factor = graph.addConstant(graph.valueOf(node.inputs[1]).value());
    const std::string scaled = graph.newName("scaled");
    return std::vector<Node>{{"Concat", {scaled, scaled}, node.outputs, {{"axis", int64_t{0}}}},
                             {"Mul", {node.inputs[0], factor}, {scaled}}};
  });
  const std::string model = onnxModel(R"(
    g (float[2] x) => (float[4] y) {
      two = Constant<value = float {2}>()
      four = Add(two, two)
      n = Neg(x)
      u = local.Unknown(n, four)
      y = Add(u, two)
    })");
  EXPECT_TRUE(isClose(compileAndRun(model, {floats({2}, {1, 2})}, {.customPatterns = {"Widen"}})[0],
                      floats({4}, {-2, -6, -2, -6})));
  EXPECT_ERROR(Compiler::compile(model, {}, {.customPatterns = {"Widen:yes"}}),
               "unsupported operators: local::Unknown");
}

TEST(Transform, RunsInTheOrderOfTheHooks) {
  for (const std::string type : {"Neg", "Exp", "Floor"}) {
    plugin::registerTransform("Then" + type, [type](plugin::Graph& graph) {
      std::vector<Node> nodes = graph.nodes();
      const std::string before = nodes.back().outputs[0] = graph.newName("before");
      nodes.push_back({type, {before}, graph.outputs()});
      return nodes;
    });
  }
  plugin::registerTransform("Throws", [](plugin::Graph&) -> std::vector<Node> { throw std::logic_error("no"); });
  const std::string model = onnxModel("g (float x) => (float y) { y = Identity(x) }");
  const CompilerOptions options{
      .customTransformApplierSettings = {{"Final", {"ThenFloor"}}, {"Prealias", {"ThenNeg", "ThenExp"}}}};
  EXPECT_TRUE(isClose(compileAndRun(model, {floats({}, {-2})}, options)[0], floats({}, {7})));
  EXPECT_ERROR(Compiler::compile(model, {}, {.customTransformApplierSettings = {{"Fwd0", {"Throws"}}}}),
               "transform 'Throws': no");
}

}  // namespace
}  // namespace poprt::test
