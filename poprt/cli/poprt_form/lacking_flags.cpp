#include "poprt/cli/poprt_form/lacking_flags.hpp"

#include <algorithm>
#include <array>

#include "poprt/cli/arguments.hpp"
#include "runtime/base/formatted.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli::poprt_form {

namespace {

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
     "see --calibrate, --fp8_input_range and --fp8_skip_op_names"},
    {"checkpoints remove_outputs", "name the tensors that you want with --outputs"},
    {"check precision_compare", "use `poprt compare`"},
    {"show_io_stat", "use `poprt report`"},
    {"popart_options", "use --compiler_options"},
    {"only_manual_sharding", "no converted ONNX file is written; compile with --manual_sharding_config"},
    {"eightbitsio", "export the model with a uint8 input instead"},
    {"framework print_completion", "leave it out"},
});

/// Besides these, each flag is off or unset by default.
constexpr auto kLackingDefaults = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"max_tensor_size", "-1"},
    {"remap_mode", "after_matmul"},
    {"fp8_params", "F143,F143,0,0"},
    {"framework", "onnx"},
});

bool isDefault(std::string_view key, const formats::Literal& value) {
  if (value.kind != formats::Literal::Kind::kWord && value.items.empty()) return true;
  if (value.items.size() > 1 || !value.keys.empty()) return false;
  const std::string& word = value.items.empty() ? value.text : value.items[0].text;
  const auto listed = std::ranges::find(kLackingDefaults, key, [](const auto& entry) { return entry.first; });
  return word == "None" || (listed == kLackingDefaults.end() ? parseTruth(word) == false : word == listed->second);
}

}  // namespace

bool isLackingButHarmless(std::string_view key, const formats::Literal& value) {
  for (const auto& [flags, advice] : kLacking) {
    if (std::ranges::count(split(flags, ' '), key) == 0) continue;
    if (isDefault(key, value)) return true;
    throw UsageError(formatted("PopRT's flag --{} is not supported: {}", key, advice));
  }
  return false;
}

std::vector<std::string> withoutLackingFlags(const std::vector<std::string>& arguments) {
  std::vector<std::string> kept;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const std::string& argument = arguments[index];
    const std::size_t sign = argument.find('=');
    const bool valueFollows = sign == std::string::npos;
    const std::string value = !valueFollows                  ? argument.substr(sign + 1)
                              : index + 1 < arguments.size() ? arguments[index + 1]
                                                             : "";
    if (!argument.starts_with("--") || !isLackingButHarmless(argument.substr(0, sign).substr(2), {.text = value})) {
      kept.push_back(argument);
    } else if (valueFollows) {
      ++index;
    }
  }
  return kept;
}

}  // namespace poprt::cli::poprt_form
