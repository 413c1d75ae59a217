#include "poprt/compiler/check_options.hpp"

#include <cmath>

#include "poprt/compiler/option_fields.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"
#include "runtime/ipu/cycle_model.hpp"

namespace poprt::compiler {

void checkPrecision(const CompilerOptions& options) {
  const std::string& precision = options.precision;
  const bool float8 = precision == "fp8" || precision == "fp8_weight";
  if (precision != "fp32" && precision != "fp16" && !float8) {
    fail("unknown precision '{}'; it is fp32, fp16, fp8 or fp8_weight", precision);
  }
  if (precision == "fp32" && !options.fp16SkipOpTypes.empty())
    fail("fp16SkipOpTypes (--fp16_skip_op_types) needs precision fp16, fp8 or fp8_weight");
  if (!float8 && !options.fp8SkipOpNames.empty())
    fail("fp8SkipOpNames (--fp8_skip_op_names) needs precision fp8 or fp8_weight");
  if ((precision != "fp8" || options.pack) && !options.calibrationInputs.empty())
    fail("calibrationInputs (--calibrate) needs precision fp8, without pack");
  if (!float8) return;
  if (!options.constantWeights) fail("precision {} needs constantWeights (constant_weights)", precision);
  if (options.ipuVersion != "cpu" && !ipu::targetNamed(options.ipuVersion).hasFloat8) {
    fail("precision {} needs the target ipu21 or cpu; {} has no float8", precision, options.ipuVersion);
  }
  if (precision == "fp8" && options.partialsType == "float")
    fail("precision fp8 needs partialsType (partials_type) half, as on the chip");
}

void checkOptions(const CompilerOptions& options) {
  const CompilerOptions defaults;
  std::vector<std::string> refused;
  forEachOptionField([&](const OptionField& field, auto member) {
    if (field.supported || options.*member == defaults.*member) return;
    refused.push_back(field.name == field.key ? std::string(field.name) : formatted("{} ({})", field.name, field.key));
  });
  if (!refused.empty()) fail("a value other than the default is not supported yet for {}", join(refused, ", "));

  ipu::Chip::check(ipu::targetNamed(options.ipuVersion == "cpu" ? "" : options.ipuVersion), options.numIOTiles);
  checkPrecision(options);
  if (options.partialsType != "half" && options.partialsType != "float") {
    fail("partialsType (partials_type) must be half or float, not '{}'", options.partialsType);
  }
  if (const float share = options.availableMemoryProportion; std::isnan(share) || share < 0 || share > 1) {
    fail("availableMemoryProportion (available_memory_proportion) must be from 0 to 1, not {}",
         options.availableMemoryProportion);
  }
  if (options.packMaxValidNum < 0) fail("packMaxValidNum (pack_max_valid_num) cannot be negative");
  if (!options.pack && (options.packMaxValidNum != 0 || !options.packMaskInput.empty())) {
    fail("packMaxValidNum (pack_max_valid_num) and packMaskInput (pack_mask_input) need pack");
  }
  if (options.pack && !options.constantWeights) fail("pack needs constantWeights (constant_weights)");
  if (options.batchesPerStep < 1) fail("batchesPerStep (batches_per_step) must be at least 1");
  if (options.streamBufferingDepth < 1) fail("streamBufferingDepth (stream_buffering_depth) must be at least 1");
  if (options.serializeIr == options.serializedIrDest.empty()) {
    fail("serializeIr (serialize_ir) and serializedIrDest (serialized_ir_dest) must be set together");
  }
  for (const auto& [name, value] : options.engineOptions) {
    if (name != "debug.allowOutOfMemory") {
      logging::warn("engine option '{}' is unknown, and has no effect", name);
    } else if (value != "true" && value != "false") {
      fail("engine option {} must be 'true' or 'false', not '{}'", name, value);
    }
  }
}

}  // namespace poprt::compiler
