#include "poprt/compiler/driver/fusion.hpp"

#include <algorithm>
#include <set>

#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::driver {
namespace {

/// One map of settings by name, to be dealt out to the models.
template <typename Setting>
class Dealer {
 public:
  explicit Dealer(std::map<std::string, Setting>& settings) : settings_(std::exchange(settings, {})) {}

  void deal(const std::string& prefix, const std::string& name, std::map<std::string, Setting>& own) {
    for (const std::string& key : {name, prefix + name}) {  // The more exact one wins.
      if (!settings_.contains(key)) continue;
      own[name] = settings_.at(key);
      dealt_.insert(key);
    }
  }

  void refuseRest(std::string_view flag) const {
    for (const auto& [key, setting] : settings_) {
      if (!dealt_.contains(key)) fail("{} names '{}', which none of the fused models has", flag, key);
    }
  }

 private:
  std::map<std::string, Setting> settings_;
  std::set<std::string> dealt_;
};

bool awaitsBatchSize(const onnx::DeclaredInput& input, const CompilerOptions& options) {
  return input.shape && !input.shape->empty() && !input.shape->front().size &&
         !options.inputShapes.contains(input.name) && !options.boundInputs.contains(input.name) &&
         !options.dimensions.contains(input.shape->front().name);
}

}  // namespace

std::string fusionPrefix(std::size_t index) { return formatted("graph{}/", index); }

std::vector<CompilerOptions> optionsForEach(std::span<const Source> sources, CompilerOptions shared) {
  Dealer shapes(shared.inputShapes);
  Dealer dimensions(shared.dimensions);
  Dealer bindings(shared.boundInputs);
  Dealer calibration(shared.calibrationInputs);
  shared.opaqueBlobs.clear();  // They belong to the archive.
  bool batchSizeIsUsed = false;
  std::size_t skipsDealt = 0;
  std::set<std::string> rangesDealt;

  std::vector<CompilerOptions> each;
  for (const Source& source : sources) {
    const std::string prefix = fusionPrefix(each.size());
    const auto inputs = withContext([&] { return formatted("model {}", each.size()); },
                                    [&] { return onnx::declaredInputsOf(source.model); });
    CompilerOptions& own = each.emplace_back(shared);
    for (const onnx::DeclaredInput& input : inputs) {
      shapes.deal(prefix, input.name, own.inputShapes);
      bindings.deal(prefix, input.name, own.boundInputs);
      calibration.deal(prefix, input.name, own.calibrationInputs);
      for (const onnx::DeclaredDimension& dimension : input.shape.value_or(std::vector<onnx::DeclaredDimension>())) {
        if (!dimension.name.empty()) dimensions.deal(prefix, dimension.name, own.dimensions);
      }
    }
    const bool takesShared =
        source.batchSize == 0 &&
        std::ranges::any_of(inputs, [&](const onnx::DeclaredInput& input) { return awaitsBatchSize(input, own); });
    batchSizeIsUsed = batchSizeIsUsed || takesShared;
    if (!takesShared) own.batchSize = source.batchSize;
    if (!source.precision.empty()) own.precision = source.precision;
    if (own.precision == "fp32" && shared.precision != "fp32") own.fp16SkipOpTypes.clear();
    own.fp8InputRanges.clear();
    for (const auto& [name, range] : shared.fp8InputRanges) {
      if (name == passes::kOtherProducts) own.fp8InputRanges.try_emplace(name, range);
      if (name.starts_with(prefix)) own.fp8InputRanges[name.substr(prefix.size())] = range;
      if (name == passes::kOtherProducts || name.starts_with(prefix)) rangesDealt.insert(name);
    }
    if (own.precision != "fp8") {
      own.calibrationInputs.clear();
      own.fp8InputRanges.clear();
    }
    own.fp8SkipOpNames.clear();
    for (const std::string& name : shared.fp8SkipOpNames) {
      if (name.starts_with(prefix)) own.fp8SkipOpNames.push_back(name.substr(prefix.size()));
    }
    skipsDealt += own.fp8SkipOpNames.size();
  }
  shapes.refuseRest("--input_shape (inputShapes)");
  dimensions.refuseRest("--dim (dimensions)");
  bindings.refuseRest("--bind (boundInputs)");
  calibration.refuseRest("--calibrate (calibrationInputs)");
  if (rangesDealt.size() < shared.fp8InputRanges.size())
    fail("--fp8_input_range (fp8InputRanges): with fused models, start each name with graph<i>/");
  if (skipsDealt < shared.fp8SkipOpNames.size())
    fail("--fp8_skip_op_names (fp8SkipOpNames): with fused models, start each name with graph<i>/");
  if (shared.batchSize != 0 && !batchSizeIsUsed) {
    fail("--batch_size (batchSize) is {}, but no fused model has a first dimension left open for it", shared.batchSize);
  }
  return each;
}

void addPrefix(const std::string& prefix, Graph& graph) {
  for (Node& node : graph.nodes) node.name.insert(0, prefix);
  for (Output& output : graph.outputs) output.name.insert(0, prefix);
}

}  // namespace poprt::compiler::driver
