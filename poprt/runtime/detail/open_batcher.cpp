#include "poprt/runtime/detail/open_batcher.hpp"

#include <algorithm>

#include "poprt/logging.hpp"
#include "runtime/base/text.hpp"
#include "runtime/cpu/sized_program.hpp"
#include "runtime/device/linked_program.hpp"

namespace poprt::runtime::detail {
namespace {

void checkDeclaration(const InputDesc& desc, const popef::TensorInfo& given) {
  const auto suits = [](int64_t declared, int64_t size) { return declared == -1 || declared == size; };
  if (given.dataType() != desc.dataType || !std::ranges::equal(desc.shape, given.shape(), suits))
    fail("input '{}' is {}, but the model takes {}", desc.name, toString(given), typeOf(desc));
  withContext([&] { return "input " + inQuotes(desc.name); }, [&] { program::checkShape(given.shape()); });
}

}  // namespace

OpenBatcher::OpenBatcher(const std::shared_ptr<const popef::Model>& archive, const RuntimeConfig& config)
    : signature_(archive->metadata, config.validateIOParams),
      maxRequestBytes_(config.maxRequestBytes),
      maxRows_(config.maxBatchRows),
      program_(device::link(archive).program),
      runsAlone_(program_.hasControlSteps()),
      analysis_(program_),
      loadPerElement_(analysis_.tensors.examples.size()) {
  for (const InputDesc& desc : signature_.all().inputs) inputNames_.push_back(desc.name);
  if (config.batchingDim != RuntimeConfig().batchingDim || !config.flushByName.first.empty())
    logging::warn("batchingDim and flushByName have no effect: a model with open axes is batched without padding");
  // A batch saves reading the weights again. That gains little once its largest tensor has this size, which is several
  // hundred tokens of a transformer. Images share no weights in a batch, and must stay in the cache.
  constexpr double kMostBytes = 4 << 20;
  constexpr double kMostImageBytes = 512 << 10;
  // Replicas divide the cores. With batches that much smaller, each takes no longer than one on all of them.
  const int replicas = std::max(1, config.numReplicas - (config.reserveReplicaForPriority ? 1 : 0));
  for (const program::Step& step : program_.steps) {
    const double bytes = (windowOf(step.primitive) != nullptr ? kMostImageBytes : kMostBytes) / replicas;
    double& load = loadPerElement_[analysis_.tensors.of[step.result]];
    load = std::max(load, static_cast<double>(program_.tensors[step.result].type.elementSize()) / bytes);
  }
}

Request OpenBatcher::accept(const InputMemoryView& /*inputs*/, const OutputMemoryView& /*outputs*/) const {
  fail("the model has open axes, so a request needs shapes: use ModelRunner::run, or fix them when compiling");
}

OpenBatcher::Measured OpenBatcher::measure(std::size_t /*model*/, const InputTensors& inputs) const {
  Measured measured{{.buffers = {.memoryLimit = maxRequestBytes_}, .size = 1}};
  std::vector<program::Shape>& shapes = measured.request.buffers.inputShapes;
  for (const InputDesc& desc : signature_.all().inputs) {
    checkDeclaration(desc, inputs.at(desc.name).info);
    shapes.push_back(inputs.at(desc.name).info.shape());
  }
  if (runsAlone_) {
    measured.request.load = 1;
    return measured;
  }
  withContext([&] { return program::describeInputs(inputNames_, shapes); },
              [&] {
                const program::Shape registers = program_.sizes.run(shapes);
                checkInputShapes(program_, inputNames_, shapes, registers);
                program_.sizes.checkRequirements(registers);
                measured.outputShapes = sizeOutputs(registers);
                measured.request.load = loadOf(registers);
              });
  if (maxRows_ > 0) {
    const int64_t rows = shapes.empty() || shapes.front().empty() ? 1 : shapes.front().front();
    // The extra half row keeps rounding from turning away the last request that fits.
    const double share = static_cast<double>(rows) / (static_cast<double>(maxRows_) + 0.5);
    measured.request.load = std::max(measured.request.load, share);
  }
  return measured;
}

std::vector<program::Shape> OpenBatcher::sizeOutputs(const program::Shape& registers) const {
  std::vector<program::Shape> shapes;
  try {
    for (const program::TensorIndex output : program_.outputs)
      program::checkShape(shapes.emplace_back(lookUp(program_.tensors[output].type.shape, registers)));
  } catch (const Error&) {
    const cpu::SizedProgram sized(analysis_, {registers});  // Its error names the node.
    throw;
  }
  return shapes;
}

double OpenBatcher::loadOf(program::Dimensions registers) const {
  double largest = 0;
  for (std::size_t kind = 0; kind < loadPerElement_.size(); ++kind) {
    const program::TensorType& type = program_.tensors[analysis_.tensors.examples[kind]].type;
    double load = loadPerElement_[kind];
    for (int64_t axis = 0; load > 0 && axis < type.rank(); ++axis)
      load *= static_cast<double>(lookUp(type.size(axis), registers));
    largest = std::max(largest, load);
  }
  return largest;
}

bool OpenBatcher::extendsInPlace(std::size_t input, std::size_t output) const {
  const int64_t writer = analysis_.lifetimeOf(program_.outputs[output]).writer;
  if (runsAlone_ || writer < 0 || analysis_.lifetimeOf(program_.inputs[input]).readers != 1) return false;
  const program::Step& step = program_.steps[writer];
  return std::holds_alternative<program::ExtendCache>(step.primitive) &&
         program_.ownerOf(step.operands[0]) == program_.inputs[input];
}

int64_t OpenBatcher::place(Batch& batch, Piece piece) const {
  if (!batch.pieces.empty() && batch.load + piece.ticket->load > 1) return 0;
  batch.load += piece.ticket->load;
  piece.slot = batch.used++;
  return batch.pieces.emplace_back(std::move(piece)).count;
}

void OpenBatcher::gather(const Batch& batch, Padding /*padding*/, std::byte* /*staging*/,
                         model_runtime::Batch& run) const {
  if (batch.pieces.size() == 1) {
    run = batch.pieces.front().ticket->buffers;
    return;
  }
  run = {.requests = batch.used, .memoryLimit = maxRequestBytes_};
  for (const Piece& piece : batch.pieces) {
    const model_runtime::Batch& own = piece.ticket->buffers;
    std::ranges::copy(own.inputs, std::back_inserter(run.inputs));
    std::ranges::copy(own.outputs, std::back_inserter(run.outputs));
    std::ranges::copy(own.inputShapes, std::back_inserter(run.inputShapes));
  }
}

}  // namespace poprt::runtime::detail
