#include "poprt/compiler/check_options.hpp"

#include "poprt/compiler/option_fields.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler {

void checkOptions(const CompilerOptions& options) {
  const CompilerOptions defaults;
  std::vector<std::string> refused;
  forEachOptionField([&](const OptionField& field, auto member) {
    if (field.supported || options.*member == defaults.*member) return;
    refused.push_back(field.name == field.key ? std::string(field.name)
                                              : std::format("{} ({})", field.name, field.key));
  });
  if (!refused.empty()) fail("a value other than the default is not supported yet for {}", join(refused, ", "));

  if (!options.ipuVersion.empty() && options.ipuVersion != "cpu") {
    fail("ipuVersion (--ipu_version) '{}' is not supported yet; the only target is 'cpu'", options.ipuVersion);
  }
  if (options.serializeIr == options.serializedIrDest.empty()) {
    fail("serializeIr (serialize_ir) and serializedIrDest (serialized_ir_dest) must be set together");
  }
  for (const auto& [name, value] : options.engineOptions) {
    logging::warn("engine option '{}' is unknown to the cpu target, and has no effect", name);
  }
}

}  // namespace poprt::compiler
