#include "poprt/runtime/detail/isolation.hpp"

#include <algorithm>
#include <array>

#include "runtime/base/fail.hpp"
#include "runtime/device/simulated_device.hpp"

namespace poprt::runtime::detail {
namespace {

using Buffers = std::vector<std::vector<std::byte>>;

/// The outputs of two requests, each of whose inputs holds one number throughout. Nothing if the pack cannot hold two,
/// or if the model refuses those numbers.
std::optional<std::array<Buffers, 2>> runPair(model_runtime::Device& device, const PackBatcher& batcher,
                                              std::array<int64_t, 2> numbers) {
  const PackLayout& layout = batcher.layout();
  const int64_t length = std::clamp<int64_t>((layout.rowLength - layout.config.delimiterNum) / 2, 1, 4);
  Buffers inputs;
  std::array<Buffers, 2> outputs;
  Batch batch;
  for (std::size_t request = 0; request < 2; ++request) {
    InputMemoryView inputViews;
    OutputMemoryView outputViews;
    for (const PackedTensor& tensor : layout.inputs) {
      if (!tensor.comesFromRequests()) continue;
      const DataDesc desc = tensor.ofRequest(length);
      std::vector<std::byte>& bytes = inputs.emplace_back(desc.sizeInBytes);
      const int64_t count = popef::TensorInfo(desc.dataType, desc.shape).numElements();
      storeNumbers(std::vector(count, desc.name == layout.config.maskName ? 1 : numbers[request]), desc.dataType,
                   bytes.data());
      inputViews[desc.name] = {bytes.data(), bytes.size()};
    }
    for (const PackedTensor& tensor : layout.outputs) {
      std::vector<std::byte>& bytes = outputs[request].emplace_back(tensor.ofRequest(length).sizeInBytes);
      outputViews[tensor.stored.name] = {bytes.data(), bytes.size()};
    }
    const auto ticket = std::make_shared<Ticket>(Ticket{batcher.accept(inputViews, outputViews)});
    if (batcher.place(batch, {ticket, 0, length}) == 0) return std::nullopt;
  }

  std::vector<std::byte> staging(batcher.stagingBytes());
  model_runtime::Batch run;
  try {
    batcher.gather(batch, Padding::kFiller, staging.data(), run);
    device.run(run);
  } catch (const Error&) {
    return std::nullopt;
  }
  batcher.scatter(batch, run);
  return outputs;
}

}  // namespace

void checkIsolation(const std::shared_ptr<const popef::Model>& model, const PackBatcher& batcher) {
  const auto device = device::makeSimulatedDevice("", model->metadata.numIpus());
  device->load(model);
  const auto base = runPair(*device, batcher, {1, 1});
  if (!base) return;
  for (const int kept : {0, 1}) {
    const auto changed = runPair(*device, batcher, {1 - kept, kept});
    for (std::size_t output = 0; changed && output < batcher.layout().outputs.size(); ++output) {
      if ((*changed)[kept][output] == (*base)[kept][output]) continue;
      fail(
          "output '{}' of a request depends on its neighbour in the pack; compile the original model with --pack "
          "(CompilerOptions::pack), or mend its preparation",
          batcher.layout().outputs[output].stored.name);
    }
  }
}

}  // namespace poprt::runtime::detail
