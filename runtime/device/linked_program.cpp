#include "runtime/device/linked_program.hpp"

#include <algorithm>
#include <atomic>
#include <unordered_map>

#include "runtime/base/parallel.hpp"
#include "runtime/base/text.hpp"
#include "runtime/cpu/packed_weights.hpp"
#include "runtime/program/tile_plan.hpp"
#include "runtime/simulator/memory_map.hpp"
#include "runtime/simulator/planned_cycles.hpp"

namespace poprt::device {
namespace {

using program::Program;

/// A model's tensor data by name.
class TensorBlobs {
 public:
  explicit TensorBlobs(const popef::Model& model) {
    for (const popef::TensorReader& blob : model.tensors) blobs_.emplace(blob.info.name(), &blob);
  }

  const popef::TensorReader& at(const std::string& name) const {
    const auto found = blobs_.find(name);
    if (found == blobs_.end()) fail("it has no data for '{}'; is one of its files missing?", name);
    return *found->second;
  }

 private:
  std::unordered_map<std::string_view, const popef::TensorReader*> blobs_;
};

void checkAnchors(const popef::Metadata& metadata, popef::TensorType direction, const Program& program) {
  using Described = std::pair<std::size_t, popef::TensorInfo>;  // With its model.
  std::vector<Described> declared;
  for (const popef::Anchor& anchor : metadata.anchors()) {
    if (anchor.type() == direction && !anchor.isWeight())
      declared.emplace_back(anchor.fusedModel().value_or(0), anchor.tensorInfo());
  }
  std::vector<Described> actual;
  for (std::size_t model = 0; model < program.modelCount(); ++model) {
    const program::ModelRanges ranges = program.model(model);
    for (const auto index : direction == popef::TensorType::INPUT ? ranges.inputs.of(program.inputs)
                                                                  : ranges.outputs.of(program.outputs)) {
      actual.emplace_back(model, program.tensors[index].type.anchorInfo());
    }
  }
  if (declared != actual) fail("its anchors do not match its executable");
}

void checkMetadata(const popef::Metadata& metadata, const Program& program) {
  const int64_t version = program.tilePlan ? simulator::targetNamed(program.tilePlan->target).version : 0;
  if (metadata.ipuVersion() != version) fail("its executable is not for IPU version {}", metadata.ipuVersion());
  if (program.tilePlan && program.tilePlan->options.numIpus != metadata.numIpus())
    fail("its executable is not for {} IPU(s)", metadata.numIpus());
  for (const auto direction : {popef::TensorType::INPUT, popef::TensorType::OUTPUT}) {
    checkAnchors(metadata, direction, program);
    if (program.tilePlan) checkAnchors(metadata, direction, program.tilePlan->program);
  }
}

std::vector<const void*> findConstants(const popef::Model& model, const Program& program) {
  const TensorBlobs blobs(model);
  std::vector<const void*> constants;
  for (const program::Tensor& tensor : program.tensors) {
    constants.push_back(nullptr);
    if (!tensor.constant || tensor.isDerived()) continue;
    const popef::TensorReader& blob = blobs.at(*tensor.constant);
    if (blob.info.tensorInfo() != tensor.type.blobInfo() || std::cmp_not_equal(blob.size(), tensor.type.bytes())) {
      fail("the data for '{}' is not {}", *tensor.constant, toString(tensor.type));
    }
    // Kernels read a bool as C++'s own, for which any other byte is undefined.
    const std::span bytes(static_cast<const uint8_t*>(blob.data()),
                          tensor.type.element == popef::DataType::BOOL ? blob.size() : 0);
    if (std::ranges::any_of(bytes, [](uint8_t byte) { return byte > 1; }))
      fail("the data for '{}' has a bool that is neither 0 nor 1", *tensor.constant);
    constants.back() = blob.data();
  }
  return constants;
}

/// Both simulators must count the same cycles, also for a plan that an earlier release has priced.
void updateCycles(Program& program) {
  if (!program.tilePlan || program.tilePlan->cycleModel == simulator::kCycleModel) return;
  const simulator::Chip chip(*program.tilePlan);
  if (!simulator::MemoryMap(chip, *program.tilePlan).isWithinLimit()) return;  // The tile machine will not run it.
  auto plan = std::make_shared<program::TilePlan>(*program.tilePlan);
  simulator::countCycles(*plan);
  program.tilePlan = std::move(plan);
}

}  // namespace

LinkedProgram link(std::shared_ptr<const popef::Model> model) {
  LinkedProgram linked{.model = std::move(model)};
  const popef::Model& source = *linked.model;
  withContext([&] { return "cannot load model " + inQuotes(source.name()); },
              [&] {
                const auto* bytes = static_cast<const std::byte*>(source.executable.data());
                linked.program = program::deserialize({bytes, source.executable.size()});
                checkMetadata(source.metadata, linked.program);
                linked.constants = findConstants(source, linked.program);
                updateCycles(linked.program);
              });
  return linked;
}

void verifyWeights(const popef::Model& model) {
  // The largest go first, since their pages are given back before the others' are all mapped.
  std::vector<popef::TensorReader> blobs = model.tensors;
  std::ranges::stable_sort(blobs, std::greater(), &popef::TensorReader::size);
  std::atomic<std::size_t> next = 0;
  base::parallelFor(std::ssize(blobs), [&](int64_t, int) { blobs[next++].verifyChecksum(); });
}

simulator::Executor::ConstantReader plainConstantsOf(const popef::Model& model) {
  return [blobs = TensorBlobs(model)](const program::Tensor& tensor) {
    return cpu::unpackWeights(blobs.at(*tensor.constant), tensor.type);
  };
}

program::Invocation invocationOf(const Program& program, const model_runtime::Batch& batch) {
  const program::ModelRanges model = program.model(batch.model);
  const bool interprets = program.hasControlSteps();
  if (interprets && batch.requests > 1) fail("the model has control steps, so a batch is one request");
  const int64_t lists = program.isOpen() ? std::clamp<int64_t>(batch.requests, 1, INT32_MAX) : 1;
  const bool placesOutputs = interprets && batch.placeOutputs;
  if (std::ssize(batch.inputs) != lists * model.inputs.size() ||
      (!placesOutputs && std::ssize(batch.outputs) != lists * model.outputs.size()))
    fail("a batch needs {} inputs and {} outputs", lists * model.inputs.size(), lists * model.outputs.size());
  const auto isFixed = [&](program::TensorIndex tensor) { return program.tensors[tensor].type.shape.isFixed(); };
  const bool needsNoShapes = interprets && batch.inputShapes.empty() && std::ranges::all_of(program.inputs, isFixed);
  if (program.isOpen() && !needsNoShapes && batch.inputShapes.size() != batch.inputs.size())
    fail("the model has open axes, so a batch needs the shape of each input");
  if (interprets && !placesOutputs && !std::ranges::all_of(program.outputs, isFixed))
    fail("the model has control steps and open outputs, so a batch needs placeOutputs");
  return {model,
          batch.inputs,
          batch.outputs,
          batch.tokens,
          batch.requests,
          batch.inputShapes,
          batch.memoryLimit,
          placesOutputs ? &batch.placeOutputs : nullptr,
          batch.checkpoint ? &batch.checkpoint : nullptr,
          batch.seed,
          batch.requestNumber,
          batch.outputsArePrivate};
}

}  // namespace poprt::device
