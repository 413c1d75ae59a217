#include "poprt/runtime/detail/shaped_request.hpp"

#include <new>

#include "runtime/base/text.hpp"

namespace poprt::runtime::detail {
namespace {

void useBuffer(const std::string& name, const TensorMemoryView& buffer, HostTensor& output) {
  const auto [data, bytes] = buffer;
  if (bytes < output.memory.dataSizeBytes) {
    fail("the buffer for output '{}' has {} bytes, but {} takes {}", name, bytes, toString(output.info),
         output.memory.dataSizeBytes);
  }
  if (data == nullptr && output.memory.dataSizeBytes > 0) fail("the buffer for output '{}' is a null pointer", name);
  output.memory.data = {std::shared_ptr<void>(), data};  // It owns nothing.
}

/// An output that has yet to get its shape and its memory.
struct PendingOutput {
  const OutputDesc* desc;
  HostTensor* tensor;
  std::optional<TensorMemoryView> buffer;  // The caller's.
  const HostTensor* cache;
};

/// Throws before it allocates anything.
std::vector<void*> placeOutputs(const std::vector<PendingOutput>& outputs, const std::vector<program::Shape>& shapes,
                                uint64_t limit, OutputPool& pool) {
  if (shapes.size() != outputs.size()) fail("the device gave {} outputs, not {}", shapes.size(), outputs.size());
  uint64_t room = limit;
  for (auto shape = shapes.begin(); const auto& [desc, tensor, buffer, cache] : outputs) {
    tensor->info = {desc->dataType, *shape++};
    tensor->memory.dataSizeBytes = tensor->info.sizeInBytes();
    if (__builtin_sub_overflow(room, tensor->memory.dataSizeBytes, &room)) {
      fail("with output '{}' {}, the request is past the limit of {} bytes (maxRequestBytes)", desc->name,
           toString(tensor->info), limit);
    }
    if (buffer) useBuffer(desc->name, *buffer, *tensor);
  }
  pool.noteRequest(limit - room);
  std::vector<void*> addresses;
  addresses.reserve(outputs.size());
  for (const auto& [desc, tensor, buffer, cache] : outputs) {
    if (!buffer)
      tensor->memory.data = cache != nullptr && cache->info == tensor->info
                                ? cache->memory.data
                                : pool.allocate(tensor->memory.dataSizeBytes);
    addresses.push_back(tensor->memory.data.get());
  }
  return addresses;
}

}  // namespace

void checkMemory(const std::string& input, const HostTensorView& given) {
  const int64_t bytes = given.info.sizeInBytes();
  if (std::cmp_not_equal(given.memory.dataSizeBytes, bytes))
    fail("input '{}' has {} bytes, but {} takes {}", input, given.memory.dataSizeBytes, toString(given.info), bytes);
  if (given.memory.data == nullptr && bytes > 0) fail("input '{}' is a null pointer", input);
}

ShapedRequest acceptShaped(const ShapedBatcher& batcher, const InputTensors& inputs, const OutputMemoryView& buffers,
                           const RunOptions& options, const OutputTensors& caches) {
  InputMemoryView views;
  for (const auto& [name, tensor] : inputs) {
    if (!popef::isKnown(tensor.info.dataType())) fail("input '{}' has no known element type", name);
    views.emplace(name, tensor.memory);
  }
  const std::size_t model = batcher.signature().routeByInputs(views, buffers);
  const Signature::Model& tensors = batcher.signature().models()[model];
  auto [request, outputShapes] = batcher.measure(model, inputs);
  ShapedRequest shaped{.request = std::move(request)};
  shaped.request.options = options;
  model_runtime::Batch& batch = shaped.request.buffers;
  for (const InputDesc& desc : tensors.inputs) {
    checkMemory(desc.name, inputs.at(desc.name));
    batch.inputs.push_back(views.at(desc.name).data);
  }

  std::vector<PendingOutput> pending;
  for (const OutputDesc& desc : tensors.outputs) {
    const auto buffer = buffers.find(desc.name);
    pending.push_back({&desc, &shaped.outputs[desc.name],
                       buffer == buffers.end() ? std::nullopt : std::optional(buffer->second),
                       caches.contains(desc.name) ? &caches.at(desc.name) : nullptr});
  }
  if (!outputShapes) {
    batch.placeOutputs = [pending = std::move(pending), limit = batch.memoryLimit, pool = batcher.outputPool](
                             const auto& shapes) { return placeOutputs(pending, shapes, limit, *pool); };
    return shaped;
  }
  try {
    batch.outputs = placeOutputs(pending, *outputShapes, batch.memoryLimit, *batcher.outputPool);
    batch.outputsArePrivate = buffers.empty();
    // Nobody sees the runner's own memory until the request has succeeded.
    if (!buffers.empty()) batcher.holdBackOutputs(shaped.request);
  } catch (const std::bad_alloc&) {
    fail("not enough memory for the request's outputs");
  }
  return shaped;
}

}  // namespace poprt::runtime::detail
