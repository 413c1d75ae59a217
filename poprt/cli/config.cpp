#include "poprt/cli/config.hpp"

#include <algorithm>
#include <array>

#include "poprt/cli/arguments.hpp"
#include "poprt/cli/yaml.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {

namespace {

using enum Literal::Kind;

struct Lacking {
  std::string_view flags;
  std::string_view advice;
};

constexpr auto kLacking = std::to_array<Lacking>({
    {"passes skip_passes list_all_passes custom_pass_config custom_shape_inference",
     "the compiler chooses its own passes, and takes plug-ins through --custom_library_so_paths"},
    {"disable_fast_norm enable_insert_remap remap_mode max_tensor_size infer_shape_ahead enable_erf_gelu "
     "enable_avoid_overflow_patterns serialize_matmul serialize_matmul_add merge_matmul merge_matmul_add merge_moe "
     "merge_if_with_same_cond apply_hcsr fold_periodic_initializer enable_compress_pattern "
     "optimize_internal_exchange_code perf_tuner",
     "it tunes Graphcore's converter, so leave it out"},
    {"fp8_params calibration_with_data calibration_loss_type data_preprocess num_of_layers_keep_fp16 quantize "
     "quantize_loss_type",
     "float8 scales are chosen for you; see --calibrate and --fp8_skip_op_names"},
    {"checkpoints remove_outputs", "name the tensors that you want with --outputs"},
    {"check precision_compare", "use `poprt compare`"},
    {"show_io_stat", "use `poprt report`"},
    {"popart_options", "use --compiler_options"},
    {"only_manual_sharding", "no converted ONNX file is written; compile with --manual_sharding_config"},
    {"eightbitsio", "export the model with a uint8 input instead"},
    {"framework print_completion", "leave it out"},
});

std::string toPython(const Literal& literal) {  // NOLINT(misc-no-recursion): readYaml bounds the depth.
  const auto quoted = [](const std::string& text) {
    std::string result = "'";
    for (const char character : text)
      result.append(character == '\'' || character == '\\' ? 1 : 0, '\\').push_back(character);
    return result + '\'';
  };
  if (literal.kind == kWord) return quoted(literal.text);
  std::vector<std::string> items;
  for (const Literal& item : literal.items)
    items.push_back((literal.kind == kList ? "" : quoted(literal.keys[items.size()]) + ':') + toPython(item));
  return literal.kind == kList ? formatted("[{}]", join(items, ",")) : formatted("{{{}}}", join(items, ","));
}

/// A mapping gives one NAME=VALUE for each key.
std::vector<std::string> valuesOf(const std::string& key, const Literal& value) {
  if (value.kind == kWord) return {value.text};
  std::vector<std::string> values;
  for (const Literal& item : value.items) {
    if (value.kind == kList && item.kind != kWord) fail("each entry of '{}' must be one value", key);
    values.push_back((value.kind == kList ? "" : value.keys[values.size()] + '=') +
                     (item.kind == kWord ? item.text : toPython(item)));
  }
  return values;
}

FusedModelFlags fusedModelOf(const Literal& entry) {
  FusedModelFlags model;
  for (std::size_t index = 0; const std::string& key : entry.keys) {
    const std::vector<std::string> values = valuesOf(key, entry.items[index++]);
    if (key == "input_shape") {
      model.inputShapes = values;
    } else if (key != "input_model" && key != "precision" && key != "batch_size") {
      refuseIfLacking("--" + key);
      fail("unknown key '{}' in model_fusion; an entry takes input_model, input_shape, precision and batch_size", key);
    } else if (values.size() != 1) {
      fail("'{}' in model_fusion needs one value", key);
    } else if (key == "batch_size") {
      model.batchSize = parseNumber<int64_t>(values[0]).value_or(0);
      if (model.batchSize < 1) fail("batch_size in model_fusion must be a whole number from 1 on, not '{}'", values[0]);
    } else {
      (key == "precision" ? model.precision : model.model) = values[0];
    }
  }
  if (model.model.empty()) fail("each entry of model_fusion needs an input_model");
  return model;
}

}  // namespace

Config readConfig(const std::string& path) {
  const Literal root = readYaml(path);
  Config config;
  withContext([&] { return inQuotes(path); },
              [&] {
                if (root.kind != kDictionary) fail("expected keys, such as input_model");
                for (std::size_t index = 0; const std::string& key : root.keys) {
                  const Literal& value = root.items[index++];
                  if (key != "model_fusion") {
                    config.settings.push_back({key, valuesOf(key, value)});
                  } else if (value.kind == kList) {
                    std::ranges::transform(value.items, std::back_inserter(config.fusedModels), fusedModelOf);
                  } else {
                    fail("model_fusion must be a list");
                  }
                }
              });
  return config;
}

void refuseIfLacking(std::string_view flag) {
  flag = flag.substr(0, flag.find('='));
  if (!flag.starts_with("--")) return;
  for (const auto& [flags, advice] : kLacking) {
    if (std::ranges::count(split(flags, ' '), flag.substr(2)) > 0)
      throw UsageError(formatted("PopRT's flag {} is not supported: {}", flag, advice));
  }
}

}  // namespace poprt::cli
