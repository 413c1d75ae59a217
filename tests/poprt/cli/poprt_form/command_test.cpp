#include "poprt/cli/command_line.hpp"
#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

class PoprtForm : public testing::Test {
 protected:
  /// What it prints, after its status.
  static std::string run(const std::vector<std::string>& arguments) {
    std::ostringstream out;
    const int status = cli::runCommandLine(arguments, out, out);
    return formatted("{} {}", status, out.str());
  }

  /// The archive that a configuration gives, or the failure.
  std::string withConfig(const std::string& text, std::vector<std::string> flags = {}) const {
    flags.insert(flags.end(), {"--output_dir", folder / "out", "--config_yaml", folder.write("config.yaml", text)});
    const std::string printed = run(flags);
    return printed == "0 " ? readFile(archive) : printed;
  }

  std::string compiled(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), "compile");
    arguments.insert(arguments.end(), {"-o", folder / "expected.popef"});
    EXPECT_EQ(run(arguments), "0 ");
    return readFile(folder / "expected.popef");
  }

  const Folder folder;
  const std::string model =
      folder.write("m.onnx", onnxModel("g (float[b,n,2] x) => (float[b,n,2] y) { s = Softmax(x) y = Neg(s) }"));
  const std::string archive = folder / "out/executable.popef";
};

TEST_F(PoprtForm, ExportsRunsAndShows) {
  EXPECT_THAT(run({"-i", model, "--show"}),
              AllOf(HasSubstr("Input        x  float32[b,n,2]"), HasSubstr("Output       y")));
  EXPECT_THAT(run({"--input_model", model, "--input_shape", "x=3,4,2", "--export_popef", "--output_dir", folder / "out",
                   "--run", "--batches_per_step", "8"}),
              AllOf(HasSubstr("0 Batch size: 3"), HasSubstr("latency"), HasSubstr("throughput")));
  EXPECT_EQ(readFile(archive),
            compiled({model, "--input_shape", "x=3,4,2", "--compiler_options", "batches_per_step=8"}));
  EXPECT_THAT(run({"-v"}), HasSubstr("allocator: "));

  EXPECT_EQ(withConfig("export_popef: true", {"-i", model, "--input_shape", "x=2,8,2", "--pack_args", "max_valid_num=6",
                                              "segment_max_size=8"}),
            compiled({model, "--input_shape", "x=2,8,2", "--pack", "--compiler_options", "pack_max_valid_num=6"}));
}

TEST_F(PoprtForm, WritesAConvertedModelThatCarriesItsSettings) {
  const auto reportOn = [](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "report");
    return run(arguments);
  };
  const std::vector<std::string> convert = {"-i",           model,          "--input_shape",  "x=2,8,2",
                                            "--output_dir", folder / "out", "--output_model", "c.onnx"};
  const auto converted = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), convert.begin(), convert.end());
    EXPECT_EQ(run(flags), "0 ");
    return reportOn({folder / "out/c.onnx"});
  };
  EXPECT_THAT(converted({}), testing::StartsWith("0 "));
  EXPECT_EQ(converted({"--precision", "fp16"}), reportOn({model, "--input_shape", "x=2,8,2", "--precision", "fp16"}));
  EXPECT_EQ(converted({"--pack_args", "max_valid_num=6"}),
            reportOn({model, "--input_shape", "x=2,8,2", "--pack", "--compiler_options", "pack_max_valid_num=6"}));
}

TEST_F(PoprtForm, NamesWhatItLacksAndLeavesNothingBehind) {
  EXPECT_THAT(run({"-i", model, "--export_popef", "--enable_insert_remap"}),
              HasSubstr("2 poprt: PopRT's flag --enable_insert_remap is not supported"));
  EXPECT_THAT(run({"compile", model, "--passes=a"}), HasSubstr("--passes is not supported"));
  EXPECT_THAT(run({"-i", model, "--output_model", model}), HasSubstr("would replace the model"));
  EXPECT_THAT(run({"-i", model, "--run", "--pack_args", "head_pattern=x"}),
              HasSubstr("'head_pattern' is not supported"));
  EXPECT_THAT(run({"-i", model, "--run", "--dim", "b=2", "n=8", "--pack_args", "segment_max_size=2"}),
              HasSubstr("length of a row, which is 8"));
  EXPECT_THAT(run({"--run", "inspect", archive}), HasSubstr("cannot come before a subcommand"));
  EXPECT_THAT(run({"--export_popef"}), HasSubstr("--input_model"));
  EXPECT_THAT(run({"-i", model, "--export_popef", "--dim", "unknown=1", "--output_dir", folder / "a/b/c"}),
              HasSubstr("1 poprt: "));
  EXPECT_THAT(run({"-i", model, "--run", "--num_io_tiles", "32", "--compiler_options", "num_io_tiles=64"}),
              HasSubstr("--num_io_tiles is 32, but"));
  EXPECT_THAT(run({"complie"}), Not(HasSubstr("poprt: poprt")));
  EXPECT_THAT(folder.names(), ElementsAre("m.onnx"));
}

TEST_F(PoprtForm, ASettingThatWeLackIsHarmlessAtItsDefault) {
  const std::vector<std::string> flags = {"-i", model, "--input_shape", "x=1,4,2", "--max_tensor_size", "-1"};
  EXPECT_TRUE(
      withConfig(
          "export_popef: true\nmax_tensor_size: -1\neightbitsio: False\ncheckpoints:\nremap_mode: [after_matmul]",
          flags) == compiled({model, "--input_shape", "x=1,4,2"}));
  EXPECT_THAT(withConfig("max_tensor_size: 4096", flags), HasSubstr("--max_tensor_size is not supported"));
}

TEST_F(PoprtForm, AnExportKeepsLinksAndPermissions) {
  namespace fs = std::filesystem;
  const std::string target = folder.write("out/target", "old");
  fs::permissions(target, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(target, archive);
  for (const std::string runs : {"false", "true"}) {
    folder.write("out/target", "old");
    withConfig("export_popef: true\nrun: " + runs, {"-i", model, "--input_shape", "x=1,4,2"});
    EXPECT_TRUE(fs::is_symlink(archive));
    EXPECT_TRUE(readFile(target) == compiled({model, "--input_shape", "x=1,4,2"}));
    EXPECT_EQ(fs::status(target).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST_F(PoprtForm, YamlReadsAlikeHoweverItWasSaved) {
  const std::string clean = "input_model: " + model +
                            "\nexport_popef: True\nbatch_size: 3\ndim:\n  - n=4\nprecision: fp16\ncompiler_options:\n  "
                            "num_io_tiles: 32\n  opaque_blobs: {note: \"it's\"}\n";
  const std::string expected = compiled({model, "--batch_size", "3", "--dim", "n=4", "--precision", "fp16",
                                         "--compiler_options", "num_io_tiles=32", R"(opaque_blobs={"note":"it's"})"});
  const auto replaced = [&](const std::string& from, const std::string& to) {
    std::string text = clean;
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
      text.replace(at, from.size(), to);
    return text;
  };
  for (const std::string& text : {clean, "\xef\xbb\xbf" + replaced("\n", "\r\n"), replaced("size: 3", "size: \"3\""),
                                  replaced("tiles: 32", "tiles: '32'"), replaced("True", "yes  # A remark."),
                                  "---\n" + clean + "run: false\noutputs:\n"}) {
    EXPECT_TRUE(withConfig(text) == expected) << text;
  }
  EXPECT_TRUE(withConfig(replaced("size: 3", "size: 9"), {"--batch_size", "3"}) == expected);
  EXPECT_TRUE(withConfig(replaced("tiles: 32", "tiles: 64"), {"--compiler_options", "num_io_tiles=32"}) == expected);
  EXPECT_TRUE(withConfig(replaced("tiles: 32", "tiles: 64"), {"--num_io_tiles", "32"}) == expected);
  EXPECT_TRUE(withConfig(replaced("fp16", "fp32"), {"--compiler_options", "precision=fp16"}) == expected);
  EXPECT_TRUE(withConfig(clean + "  partials_type: null\n") == expected);
  EXPECT_TRUE(withConfig(clean + "  enable_outlining: TRUE\n  constant_weights: yes\n  pack: Off\n") == expected);

  EXPECT_THAT(withConfig(clean + "batchsize: 1"), HasSubstr("config.yaml': unknown key 'batchsize'"));
  EXPECT_THAT(withConfig(clean + "precision: fp32"), HasSubstr("line 10: key 'precision' is given twice"));
  EXPECT_THAT(withConfig(clean + "eightbitsio: true"), HasSubstr("--eightbitsio is not supported"));
  EXPECT_THAT(withConfig(replaced("size: 3", "size: three")), HasSubstr("batch_size"));
  EXPECT_THAT(withConfig(replaced("True", "perhaps")), HasSubstr("export_popef"));
  EXPECT_THAT(withConfig("a: [1"), HasSubstr("not valid YAML"));
  EXPECT_THAT(withConfig("a: &a [*a]"), HasSubstr("past the limit"));
  EXPECT_THAT(withConfig("# Nothing."), HasSubstr("it is empty"));
}

TEST_F(PoprtForm, YamlGivesListsAndMappingsAsTheyAre) {
  const std::string start = "input_model: " + model + "\nexport_popef: true\ninput_shape: {x: [3, 4, 2]}\n";
  withConfig(start + R"(compiler_options: {opaque_blobs: {"a', b": "[\\x]\n'\""}})");
  EXPECT_THAT(Executable(archive).getOpaqueBlobs(), ElementsAre(testing::Pair("a', b", "[\\x]\n'\"")));
  EXPECT_THAT(Executable(archive).getPopefModel()->metadata.anchors()[0].tensorInfo().shape(), ElementsAre(3, 4, 2));

  EXPECT_THAT(withConfig(start + "compiler_options: {cache_path: [a]}"),
              HasSubstr("cache_path: expected a single value"));
  EXPECT_THAT(withConfig(start + "bind: {x: [a]}"), HasSubstr("--bind x: expected a single value"));
  EXPECT_THAT(withConfig(start + "outputs: {a: b}"), HasSubstr("config.yaml': 'outputs' takes values"));
}

TEST_F(PoprtForm, AFusionListGivesEachModelItsOwnSettings) {
  const std::string entry = "  - input_model: " + model + "\n    input_shape: ['x=";
  withConfig("export_popef: true\nprecision: fp16\nmodel_fusion:\n" + entry + "1,4,2']\n" + entry +
             "5,6,2']\n    precision: fp32\n");
  const report::Report report = reportOf(std::make_shared<Executable>(archive));
  EXPECT_EQ(report.steps.front().result, "float16[1,4,2]");
  EXPECT_EQ(report.steps.back().result, "float32[5,6,2]");
  EXPECT_THAT(withConfig("model_fusion:\n" + entry + "1']\n    colour: red"),
              HasSubstr("unknown key 'colour' in model_fusion"));
}

TEST_F(PoprtForm, AShardingListPlacesTheNodes) {
  const auto shard = [&](const std::string& list) {
    return withConfig("export_popef: true",
                      {"-i", model, "--input_shape", "x=1,4,2", "--compiler_options", "num_ipus=2",
                       "--manual_sharding_config", folder.write("cuts.yaml", list)});
  };
  shard("\xef\xbb\xbf- node: s\r\n  device: '0'\r\n  stage: \"0\"\r\n");
  EXPECT_EQ(reportOf(std::make_shared<Executable>(archive)).steps.back().ipu, 1);
  EXPECT_THAT(shard("- {node: s, device: 0, stge: 0}"), HasSubstr("entry 1: unknown key 'stge'"));
  EXPECT_THAT(shard("- {node: s, device: first}"), HasSubstr("device must be a whole number"));
  EXPECT_THAT(shard("- {node: s}"), HasSubstr("needs a node and a device"));
}

}  // namespace
}  // namespace poprt::test
