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
     "float8 scales are chosen for you; see --calibrate and --fp8_skip_op_names"},
    {"checkpoints remove_outputs", "name the tensors that you want with --outputs"},
    {"check precision_compare", "use `poprt compare`"},
    {"show_io_stat", "use `poprt report`"},
    {"popart_options", "use --compiler_options"},
    {"only_manual_sharding", "no converted ONNX file is written; compile with --manual_sharding_config"},
    {"eightbitsio", "export the model with a uint8 input instead"},
    {"framework print_completion", "leave it out"},
});

}  // namespace

void refuseIfLacking(std::string_view flag) {
  flag = flag.substr(0, flag.find('='));
  if (!flag.starts_with("--")) return;
  for (const auto& [flags, advice] : kLacking) {
    if (std::ranges::count(split(flags, ' '), flag.substr(2)) > 0)
      throw UsageError(formatted("PopRT's flag {} is not supported: {}", flag, advice));
  }
}

}  // namespace poprt::cli::poprt_form
