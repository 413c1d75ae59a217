#include "poprt/server/models/config_file.hpp"

#include "tests/support/basics.hpp"

namespace poprt::test {
namespace {

using server::parseConfigFile;

TEST(ConfigFile, NamesWhatItIgnores) {
  const server::ConfigFile file = parseConfigFile(
      "\xEF\xBB\xBFname: 'a [b]'  # It's a comment.\r"
      "max_batch_size: 8\r\n"
      "input [ { name: \"x\" dims: [ -1, 3 ] format: FORMAT_NCHW } ]\r\n"
      "instance_group [ { count: 2, kind: KIND_CPU }, { gpus: [ 0 ] } ]\r\n"
      "dynamic_batching { preferred_batch_size: [ 4 ] priority_levels: 2 }\r\n"
      "optimization { execution_accelerators { cpu_execution_accelerator [ { name: \"v\" weight: -1.5f } ] } }");
  EXPECT_EQ(file.config.name(), "a [b]");
  EXPECT_EQ(file.config.max_batch_size(), 8);
  EXPECT_THAT(file.config.input(0).dims(), ElementsAre(-1, 3));
  EXPECT_EQ(file.config.dynamic_batching().priority_levels(), 2);
  EXPECT_THAT(file.ignored, ElementsAre("format (line 3)", "instance_group (line 4)", "preferred_batch_size (line 5)",
                                        "optimization (line 6)"));
}

TEST(ConfigFile, RefusesWhatItCannotHonour) {
  EXPECT_ERROR(parseConfigFile("\nmax_batch_size: many"), "line 2");
  EXPECT_ERROR(parseConfigFile("name: \"open"), "line 1");
  EXPECT_ERROR(parseConfigFile("backend: 'python'"), "only ONNX");
  EXPECT_ERROR(parseConfigFile("default_model_filename: '../../other.onnx'"), "not a path");
  EXPECT_ERROR(parseConfigFile("sequence_batching { state { initial_state { data_file: 'f' } } }"), "only as zeros");
  EXPECT_ERROR(parseConfigFile(std::string("\xFF\xFEn\0", 4)), "UTF-8");
}

}  // namespace
}  // namespace poprt::test
