#include "poprt/cli/command_line.hpp"

#include <wordexp.h>

#include <nlohmann/json.hpp>

#include "poprt/cli/arguments.hpp"
#include "poprt/cli/formats/npy.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

class CommandLine : public testing::Test {
 protected:
  int run(const std::vector<std::string>& arguments) {
    out.str("");
    errors.str("");
    return cli::runCommandLine(arguments, out, errors);
  }

  void expectFailure(const std::vector<std::string>& arguments, int status, const std::string& cause) {
    EXPECT_EQ(run(arguments), status) << cause;
    EXPECT_THAT(errors.str(), HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(errors.str(), '\n'), 1);
    EXPECT_EQ(out.str(), "");
  }

  /// Adds the flags that the latest error has between two texts, as a shell would read them.
  std::vector<std::string> withPasted(std::vector<std::string> arguments, const std::string& after,
                                      const std::string& before) const {
    const std::string message = errors.str();
    const std::size_t start = message.find(after) + after.size();
    wordexp_t words{};
    EXPECT_EQ(wordexp(message.substr(start, message.find(before, start) - start).c_str(), &words, WRDE_NOCMD), 0);
    arguments.insert(arguments.end(), words.we_wordv, words.we_wordv + words.we_wordc);
    wordfree(&words);
    return arguments;
  }

  nlohmann::json inspect(const std::string& file) {
    EXPECT_EQ(run({"inspect", file, "--json"}), 0) << errors.str();
    return nlohmann::json::parse(out.str());
  }

  /// Returns NAME=FILE.
  std::string input(const std::string& name, const Array& array) const {
    std::ostringstream file;
    cli::formats::writeNpy({array.type().info(), array.evaluate()}, file);
    return name + '=' + folder.write(name + ".npy", file.str());
  }

  Array output(int index) const {
    const cli::formats::Array array = cli::formats::readNpy(folder / formatted("out/output_{}.npy", index));
    return {TensorType::from(array.info), array.data};
  }

  void SetUp() override { ASSERT_EQ(run({"compile", model, "-o", archive, "--batch_size", "1", "--dim", "n=2"}), 0); }

  const Folder folder;
  const std::string model = folder.write("m.onnx", onnxModel(R"(
    g (float[batch,n] x, int64 i) => (float[?] picked, float[?,?] negated) {
      picked = Gather<axis = 1>(x, i)
      negated = Neg(x)
    })"));
  const std::string archive = folder / "m.popef";
  std::ostringstream out;
  std::ostringstream errors;
};

TEST_F(CommandLine, ATensorsNameAndItsFileMayHoldEqualsSigns) {
  std::string bytes = onnxModel("g (float[n] a_b) => (float[n] y) { y = Neg(a_b) }");
  for (std::size_t at = 0; (at = bytes.find("a_b")) != std::string::npos;) bytes[at + 1] = '=';
  ASSERT_EQ(run({"compile", folder.write("signs.onnx", bytes), "-o", archive, "--input_shape", "a=b=2"}), 0);
  ASSERT_EQ(run({"run", archive, "--output_dir", folder / "out", "--input", input("a=b", floats({2}, {1, 2}))}), 0);
  EXPECT_TRUE(isClose(output(0), floats({2}, {-1, -2})));
}

TEST_F(CommandLine, RunsAndWritesOutputsInGraphOrder) {
  ASSERT_EQ(run({"run", archive, "--input", input("x", floats({1, 2}, {3, 4})), "--input",
                 input("i", integers({}, {1})), "--output_dir", folder / "out"}),
            0);
  EXPECT_TRUE(isClose(output(0), floats({1}, {4})));
  EXPECT_TRUE(isClose(output(1), floats({1, 2}, {-3, -4})));
}

TEST_F(CommandLine, BindsInputsAndChoosesOutputs) {
  ASSERT_EQ(run({"compile", model, "-o", archive, "--bind", input("x", floats({1, 3}, {3, 4, 5})),
                 input("i", integers({}, {2})), "--outputs", "picked", "--ipu_version", "cpu", "--precision", "fp32"}),
            0);
  ASSERT_EQ(run({"run", archive, "--output_dir", folder / "out"}), 0);
  EXPECT_TRUE(isClose(output(0), floats({1}, {5})));
}

TEST_F(CommandLine, AnOpenArchiveTakesItsShapesFromItsInputs) {
  ASSERT_EQ(run({"compile", model, "-o", archive}), 0) << errors.str();
  EXPECT_EQ(inspect(archive).at("outputs").at(1).at("shape"), nlohmann::json({"batch", "n"}));
  ASSERT_EQ(run({"run", archive, "--output_dir", folder / "out", "--input", input("x", floats({2, 1}, {3, 4})),
                 input("i", integers({}, {0}))}),
            0);
  EXPECT_TRUE(isClose(output(1), floats({2, 1}, {-3, -4})));

  expectFailure({"bench", archive}, 1, "axis 'n' is open");
  EXPECT_EQ(run(withPasted({"bench", archive}, "add ", " with your own")), 0) << errors.str();
  expectFailure({"bench", archive, "--input_shape", "x=3"}, 1, "does not suit input 'x'");
  expectFailure({"report", archive}, 1, "It has open axes");
  EXPECT_EQ(run(withPasted({"report", model}, "MODEL.onnx ", " with your own")), 0) << errors.str();
}

TEST_F(CommandLine, BindsPlainNumbers) {
  const auto compileWith = [&](const std::string& type, const std::string& number) -> std::vector<std::string> {
    const std::string graph = formatted("g ({} a) => (double y) {{ y = Cast<to = 11>(a) }}", type);
    return {"compile", folder.write("number.onnx", onnxModel(graph)), "-o", archive, "--bind", "a=" + number};
  };
  for (const auto& [type, text, value] : {std::tuple("int64", "16000", 16000.0),
                                          {"int32[1]", "-3", -3},
                                          {"uint8[n,1]", "2e2", 200},
                                          {"float", "0.25", 0.25},
                                          {"float16[1]", "7", 7},
                                          {"bool", "True", 1}}) {
    ASSERT_EQ(run(compileWith(type, text)), 0) << errors.str();
    ASSERT_EQ(run({"run", archive, "--output_dir", folder / "out"}), 0);
    EXPECT_THAT(output(0).values<double>(), ElementsAre(value));
  }
  expectFailure(compileWith("int32", "1.5"), 1, "input 'a': it is int32[], which cannot hold 1.5");
  expectFailure(compileWith("uint8", "-1"), 1, "cannot hold -1");
  expectFailure(compileWith("int64", "nan"), 1, "cannot hold nan");
  expectFailure(compileWith("bool", "2"), 1, "cannot hold 2");
  expectFailure(compileWith("float16", "70000"), 1, "cannot hold 70000");
  expectFailure(compileWith("uint64", "18446744073709551001"), 2, "past the range of int64");
  expectFailure(compileWith("float[2]", "1"), 1, "does not suit input 'a' [2]");
}

TEST_F(CommandLine, TheFlagsThatAnErrorSuggestsWorkWhenPasted) {
  for (const std::string name :
       {"?", "*", "-1", "past + length", "it's $HOME", "-n", "a=b", "(n//2)", "\u00e9t\u00e9"}) {
    std::string bytes =
        onnxModel(formatted("g (float[{0},3,{0}] x, float[n,{0}] z, float[?] w) => (float[?] y) {{ y = Neg(x) }}",
                            std::string(name.size(), 'Q')));
    for (std::size_t at = 0; (at = bytes.find(std::string(name.size(), 'Q'))) != std::string::npos;)
      bytes.replace(at, name.size(), name);
    const std::vector<std::string> command = {
        "compile", folder.write("names.onnx", bytes), "-o", archive, "--ipu_version", "ipu21"};
    expectFailure(command, 1, "shapes must be static");
    EXPECT_EQ(run(withPasted(command, "so add ", " with your own")), 0) << name << errors.str();
  }
}

TEST_F(CommandLine, AModelThatFitsNoChipCompilesForTheCpu) {
  const std::string large = folder.write("large.onnx", onnxModel(R"(
    g (float[1,1] x) => (float[1,1] y) <int64[2] size = {16000, 16000}> {
      wide = Expand(x, size)
      scores = Softmax(wide)
      y = ReduceMax(scores)
    })"));
  ASSERT_EQ(run({"compile", large, "-o", archive}), 0) << errors.str();
  EXPECT_EQ(inspect(archive).at("target"), "cpu");
  expectFailure({"compile", large, "-o", archive, "--ipu_version", "ipu21"}, 1, "Out of memory on tile");
  expectFailure({"report", archive}, 1, "runs on the CPU alone. Out of memory on tile");
  expectFailure({"report", large}, 1, "Out of memory on tile");
  ASSERT_EQ(run(withPasted({"report", large, "--json"}, "tile plan, and ", " plans it")), 0) << errors.str();
  EXPECT_EQ(nlohmann::json::parse(out.str()).at("fits"), false);
}

TEST_F(CommandLine, TunesAModelAndPrintsACommandThatGivesThoseFigures) {
  const std::string file =
      folder.write("it's a.onnx", onnxModel("g (float[batch,n] x) => (float[?,?] y) { y = Softmax(x) }"));
  ASSERT_EQ(run({"tune", file, "--json", "--max_latency_ms", "0.1", "--dim", "n=1000", "--compiler_options",
                 "batches_per_step=4"}),
            0)
      << errors.str();
  const auto tuning = nlohmann::json::parse(out.str());
  EXPECT_EQ(std::ranges::count(errors.str(), '\n'), tuning.at("trials").size());
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 3);  // It wrote nothing.
  const nlohmann::json& best = tuning.at("best");
  EXPECT_LE(best.at("latency_seconds"), 1e-4);
  EXPECT_GT(best.at("batch_size"), 1);
  EXPECT_FALSE(best.at("compiler_options").contains("batches_per_step"));

  errors.str(best.at("command").get<std::string>() + '\n');
  std::vector<std::string> command = withPasted({}, "poprt ", "\n");
  EXPECT_EQ(std::exchange(command.at(3), archive), "it's a.popef");
  ASSERT_EQ(run(command), 0) << errors.str();
  ASSERT_EQ(run({"report", archive, "--json"}), 0);
  const auto report = nlohmann::json::parse(out.str());
  for (const char* key : {"batch_size", "samples_per_second", "latency_seconds", "poplar_margin"})
    EXPECT_EQ(report.at(key), best.at(key)) << key;
}

TEST_F(CommandLine, TunesOnlyWhatIsLeftOpen) {
  ASSERT_EQ(run({"tune", model, "--json", "--input_shape", "x=3,2", "--precision", "fp16"}), 0) << errors.str();
  const auto tuning = nlohmann::json::parse(out.str());
  for (const nlohmann::json& trial : tuning.at("trials")) {
    EXPECT_EQ(trial.at("batch_size"), 3);
    EXPECT_EQ(trial.at("precision"), "fp16");
  }
  ASSERT_EQ(run({"-i", model, "--input_shape", "x=3,2", "--precision", "fp16", "-o", "half.onnx", "--output_dir",
                 folder / ""}),
            0)
      << errors.str();
  ASSERT_EQ(run({"tune", folder / "half.onnx"}), 0) << errors.str();
  EXPECT_THAT(out.str() + errors.str(), AllOf(HasSubstr("fp16, batch 3"), Not(HasSubstr("fp32"))));
  expectFailure({"tune", model}, 1, "add --dim n=1");
  expectFailure({"tune", archive}, 2, "ends in .onnx");
  expectFailure({"tune", model, "--ipu_version", "cpu"}, 2, "needs a chip");
  expectFailure({"tune", model, "--max_latency_ms", "-1"}, 2, "--max_latency_ms");
  expectFailure({"tune", model, "--dim", "n=2", "--html", model}, 1, "would replace");
}

TEST_F(CommandLine, InspectsAModelThatCannotBeCompiled) {
  const std::string file = folder.write(
      "OPEN.ONNX",
      onnxModel("g (float[batch,3,?] x, int64[] any) => (float[batch] y) { a = Unheard(x) y = Unheard(a) }"));
  EXPECT_EQ(inspect(file).at("inputs"), nlohmann::json::parse(R"([
    {"name": "x", "data_type": "float32", "shape": ["batch", 3, null]},
    {"name": "any", "data_type": "int64", "shape": null}])"));
  EXPECT_EQ(inspect(file).at("operators"), nlohmann::json({{"Unheard", 2}}));
  EXPECT_EQ(inspect(file).at("opsets").at("ai.onnx"), 18);
  ASSERT_EQ(run({"inspect", file}), 0);
  EXPECT_THAT(out.str(), AllOf(HasSubstr("x  float32[batch,3,?]"), HasSubstr("y  float32[batch]")));
  expectFailure({"inspect", folder.write("text.onnx", "no model")}, 1, "text.onnx");
}

TEST_F(CommandLine, AFailedRunLeavesEarlierOutputs) {
  const std::string earlier = folder.write("out/output_0.npy", "earlier");
  const auto expectRefused = [&](const Array& x, int64_t index, const std::string& cause) {
    expectFailure(
        {"run", archive, "--output_dir", folder / "out", "--input", input("x", x), input("i", integers({}, {index}))},
        1, cause);
  };
  expectRefused(Array::of({DataType::F64, {1, 2}}, {1, 2}), 0, "wrong element type: the model takes float32[1,2]");
  expectRefused(floats({2, 1}, {1, 2}), 0, "holds float32[2,1]");
  expectRefused(floats({1, 2}, {1, 2}), 2, "index 2 is out of range");
  expectFailure({"run", archive, "--output_dir", folder / "out"}, 1, "input 'x' is missing");
  std::filesystem::create_symlink("/dev/full", folder / "out/output_1.npy");
  expectRefused(floats({1, 2}, {1, 2}), 0, "No space left on device");
  EXPECT_EQ(readFile(earlier), "earlier");
}

TEST_F(CommandLine, BenchPrintsThePromisedKeys) {
  ASSERT_EQ(run({"bench", archive, "--iterations", "9", "--clients", "2", "--json"}), 0);
  const auto report = nlohmann::json::parse(out.str());
  EXPECT_GT(report.at("load_ms"), 0);
  EXPECT_GT(report.at("requests_per_second"), 0);
  EXPECT_GE(report.at("latency_ms").at("p99"), report.at("latency_ms").at("median"));
  ASSERT_EQ(run({"report", archive, "--json", "--html", folder / "report.html"}), 0);
  EXPECT_EQ(report.at("simulated_cycles"), nlohmann::json::parse(out.str()).at("cycles"));
  EXPECT_GT(report.at("simulated_cycles"), 0);
  EXPECT_THAT(readFile(folder / "report.html"), HasSubstr("<!doctype html>"));
  expectFailure({"report", archive, "--html", archive}, 1, "would replace the archive");
  expectFailure({"bench", archive, "--clients", "3", "--input", input("i", integers({}, {7}))}, 1, "out of range");
}

TEST_F(CommandLine, InspectKeepsNamesAsText) {
  ASSERT_EQ(run({"compile", model, "-o", archive, "--input_shape", "x=4,5", "--compiler_options",
                 "opaque_blobs={'a\\n\"b\xff':'123'}"}),
            0);
  ASSERT_EQ(run({"inspect", archive, "--json"}), 0);
  const auto summary = nlohmann::json::parse(out.str());
  EXPECT_EQ(summary["inputs"][0]["shape"].dump(), "[4,5]");
  EXPECT_EQ(summary["opaque_blobs"][0]["name"], "a\n\"b\uFFFD");
  ASSERT_EQ(run({"inspect", archive}), 0);
  EXPECT_THAT(out.str(), AllOf(HasSubstr("x  float32[4,5]"), HasSubstr("a\\x0a\"b")));
}

TEST_F(CommandLine, TellsWrongUsageFromFailure) {
  expectFailure({}, 2, "give a command");
  expectFailure({"launch"}, 2, "launch");
  expectFailure({"compile", model}, 2, "--output");
  expectFailure({"compile", model, "-o", archive, "--dim", "n"}, 2, "NAME=VALUE");
  expectFailure({"compile", model, "-o", archive, "--input_shape", "x=1x2"}, 2, "'1x2' is not a whole number");
  expectFailure({"compile", model, "-o", archive, "--dim", "n=1", "n=2"}, 2, "given twice");
  expectFailure({"compile", model, "-o", archive, "--compiler_options", "numIpus=2"}, 2, "'num_ipus'");
  expectFailure({"bench", archive, "--iterations", "0"}, 2, "--iterations");
  expectFailure({"compile", model, "-o", archive, "--ipu_version", "ipu21"}, 1, "--dim n=1");
  expectFailure({"compile", model, "-o", archive, "--pack", "--dim", "batch=1", "n=2"}, 1,
                "at least one row of 3 tokens");
  expectFailure({"inspect", folder.write("m.bin", readFile(model))}, 1, "not a PopEF archive");
  EXPECT_EQ(run({"compile", "--help"}), 0);
}

TEST_F(CommandLine, FusesSeveralModels) {
  const std::string other =
      folder.write("other.onnx", onnxModel("g (float[n] x) => (float[?] y) { a = Abs(x) y = Neg(a) }"));
  ASSERT_EQ(run({"compile", model, other, "-o", archive, "--batch_size", "1", "--dim", "n=2", "--outputs", "graph1/a"}),
            0);
  const std::string x = "graph1/" + input("x", floats({2}, {-1, 2}));
  ASSERT_EQ(run({"run", archive, "--output_dir", folder / "out", "--input", x}), 0);
  EXPECT_TRUE(isClose(output(0), floats({2}, {1, 2})));

  ASSERT_EQ(run({"report", archive, "--json"}), 0);
  const auto report = nlohmann::json::parse(out.str());
  EXPECT_EQ(report["cycles"], report["fused_models"][0]["cycles"]);
  ASSERT_EQ(run({"bench", archive, "--json", "--input", x}), 0);
  EXPECT_EQ(nlohmann::json::parse(out.str())["simulated_cycles"], report["fused_models"][1]["cycles"]);
  expectFailure({"compile", model, other, "-o", archive, "--outputs", "a"}, 2, "graph<i>/");
}

TEST_F(CommandLine, RunsAPackedModelAtTheLengthOfItsFiles) {
  ASSERT_EQ(run({"compile", model, "-o", archive, "--pack", "--dim", "batch=2", "n=8"}), 0) << errors.str();
  ASSERT_EQ(run({"run", archive, "--output_dir", folder / "out", "--input", input("x", floats({1, 3}, {4, 5, 6})),
                 input("i", integers({}, {-1}))}),
            0)
      << errors.str();
  EXPECT_TRUE(isClose(output(0), floats({1}, {6})));
  EXPECT_TRUE(isClose(output(1), floats({1, 3}, {-4, -5, -6})));
  EXPECT_EQ(run({"bench", archive}), 0);
  ASSERT_EQ(run({"inspect", archive, "--json"}), 0);
  EXPECT_EQ(nlohmann::json::parse(out.str())["pack"]["max_requests"], 5);
}

TEST(Arguments, ReadEachKindOfOption) {
  CompilerOptions options;
  cli::setOption(options, "num_io_tiles", {.text = "32"});
  cli::setOption(options, "enable_outlining", {.text = "False"});
  cli::setOption(options, "cache_path", {.text = "a b,c"});
  cli::setOption(options, "virtual_graph_split_ratios", {.text = "0.25, 0.75"});
  cli::setOption(options, "custom_patterns", {.text = "InPlace:0,PadConvChannel"});
  cli::setOption(options, "custom_transform_applier_settings", {.text = R"({"Fwd0": ['A', 'B']})"});
  EXPECT_EQ(options.numIOTiles, 32);
  EXPECT_FALSE(options.enableOutlining);
  EXPECT_EQ(options.cachePath, "a b,c");
  EXPECT_THAT(options.virtualGraphSplitRatios, ElementsAre(0.25, 0.75));
  EXPECT_THAT(options.customPatterns, ElementsAre("InPlace:0", "PadConvChannel"));
  EXPECT_THAT(options.customTransformApplierSettings.at("Fwd0"), ElementsAre("A", "B"));
  EXPECT_ERROR(cli::setOption(options, "stream_buffering_depth", {.text = "-1"}), "not a whole number in range");
  EXPECT_ERROR(cli::setOption(options, "engine_options", {.text = "{'a':'b'"}), "expected ',' or '}'");
  EXPECT_ERROR(cli::setOption(options, "colour", {.text = "1"}), "unknown option 'colour'");
}

TEST_F(CommandLine, ComparesPrecisionsAndFindsWhereTheyFirstPartWays) {
  const std::string overflowing = folder.write("o.onnx", onnxModel(R"(
    g (float[1,n] x) => (float[1,1] y) <float[1,1] big = {1000}, float[1,1] small = {0.001}> {
      fine = MatMul(x, big)
      huge = MatMul(fine, big)
      y = MatMul(huge, small)
    })"));
  ASSERT_EQ(run({"compare", overflowing, "--json", "--input", input("x", floats({1, 1}, {3}))}), 0) << errors.str();
  const auto result = nlohmann::json::parse(out.str());
  ASSERT_EQ(result["first"].size(), 1);
  EXPECT_EQ(result["first"][0]["tensor"], "huge");
  EXPECT_EQ(result["tensors_past_tolerance"], 2);

  ASSERT_EQ(run({"compare", overflowing, "--input", input("x", floats({1, 1}, {0.03}))}), 0);
  EXPECT_THAT(out.str(), AllOf(HasSubstr("fp16 against fp32: 0 of 3 tensors"), Not(HasSubstr("part ways"))));
  expectFailure({"compare", overflowing, "--input", input("x", integers({1, 1}, {3}))}, 1, "input 'x'");
}

TEST_F(CommandLine, ComparesADataSetWithSavedOutputs) {
  const std::string scaling =
      folder.write("s.onnx", onnxModel("g (float[2,1] x) => (float[2,1] y) <float[1,1] w = {2}> { y = MatMul(x, w) }"));
  const std::string samples = input("x", floats({5, 1}, {1, 1, 1, 1, 64}));
  const std::string saved = input("y", floats({5, 1}, {2, 2, 2, 2, 128}));
  const auto errorWith = [&](const std::string& flag, const std::string& value, int status) {
    EXPECT_EQ(
        run({"compare", scaling, "--json", "--precision", "fp8", flag, value, "--input", samples, "--expected", saved}),
        status)
        << errors.str();
    const auto result = nlohmann::json::parse(out.str());
    EXPECT_EQ(result["batches"], 3);
    return result["expected"][0]["error"].get<double>();
  };
  EXPECT_EQ(errorWith("--calibrate", samples, 0), 0);
  EXPECT_GT(errorWith("--fp8_input_range", "y=1", 1), 0.9);  // The last sample saturates.
  expectFailure({"compare", scaling, "--precision", "fp8", "--fp8_input_range", "*=1"}, 1, "noise cannot check");
}

TEST_F(CommandLine, ReportsOnAModelWithNoArchiveOrData) {
  ASSERT_EQ(run({"report", archive, "--json"}), 0);
  const std::string ofArchive = out.str();
  ASSERT_EQ(run({"report", model, "--json", "--batch_size", "1", "--dim", "n=2"}), 0) << errors.str();
  EXPECT_EQ(out.str(), ofArchive);
  EXPECT_THAT(folder.names(), ElementsAre("m.onnx", "m.popef"));
  expectFailure({"report", archive, "--batch_size", "2"}, 2, "--batch_size needs a model");
}

TEST_F(CommandLine, ProfilesEachStep) {
  ASSERT_EQ(run({"bench", archive, "--iterations", "3", "--profile", "--json", "--trace", folder / "trace.json"}), 0);
  const auto profile = nlohmann::json::parse(out.str())["profile"];
  EXPECT_GT(profile["peak_gflops"], 0);
  ASSERT_EQ(profile["steps"].size(), 2);
  EXPECT_EQ(profile["steps"][1]["name"], "negated");
  const auto events = nlohmann::json::parse(readFile(folder / "trace.json"))["traceEvents"];
  ASSERT_EQ(events.size(), 6);
  EXPECT_EQ(events[0]["ph"], "X");
  EXPECT_GT(events[5]["ts"], events[0]["ts"]);
}

TEST_F(CommandLine, CarriesTypesThatNumPyLacksAsRawBytes) {
  const std::string casts =
      folder.write("c.onnx", onnxModel("g (bfloat16[3] x) => (int4[3] y) { y = Cast<to = 22>(x) }", 21));
  ASSERT_EQ(run({"compile", casts, "-o", archive}), 0) << errors.str();
  const Array oneMinusTwoThree = Array::of({DataType::U16, {3}}, {0x3f80, 0xc000, 0x4040});
  ASSERT_EQ(run({"run", archive, "--output_dir", folder / "out", "--input", input("x", oneMinusTwoThree)}), 0)
      << errors.str();
  EXPECT_TRUE(isClose(output(0), Array::of({DataType::U8, {2}}, {0xe1, 0x03})));
}

}  // namespace
}  // namespace poprt::test
