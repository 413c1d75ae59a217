#include "poprt/runtime/detail/shaped_request.hpp"

#include <new>

#include "popef/io/bytes.hpp"
#include "runtime/base/text.hpp"

namespace poprt::runtime::detail {
namespace {

void checkMemory(const std::string& input, const HostTensorView& given) {
  const int64_t bytes = given.info.sizeInBytes();
  if (std::cmp_not_equal(given.memory.dataSizeBytes, bytes))
    fail("input '{}' has {} bytes, but {} takes {}", input, given.memory.dataSizeBytes, toString(given.info), bytes);
  if (given.memory.data == nullptr && bytes > 0) fail("input '{}' is a null pointer", input);
}

/// Points the output at the caller's buffer, if there is one.
void useBuffer(const std::string& name, const OutputMemoryView& buffers, HostTensor& output) {
  const auto found = buffers.find(name);
  if (found == buffers.end()) return;
  const auto [data, bytes] = found->second;
  if (bytes < output.memory.dataSizeBytes) {
    fail("the buffer for output '{}' has {} bytes, but {} takes {}", name, bytes, toString(output.info),
         output.memory.dataSizeBytes);
  }
  if (data == nullptr && output.memory.dataSizeBytes > 0) fail("the buffer for output '{}' is a null pointer", name);
  output.memory.data = {std::shared_ptr<void>(), data};  // It owns nothing.
}

}  // namespace

ShapedRequest acceptShaped(const ShapedBatcher& batcher, const InputTensors& inputs, const OutputMemoryView& buffers) {
  InputMemoryView views;
  for (const auto& [name, tensor] : inputs) {
    if (!popef::isKnown(tensor.info.dataType())) fail("input '{}' has no known element type", name);
    views.emplace(name, tensor.memory);
  }
  const std::size_t model = batcher.signature().routeByInputs(views, buffers);
  const Signature::Model& tensors = batcher.signature().models()[model];
  auto [request, outputShapes] = batcher.measure(model, inputs);
  ShapedRequest shaped{.request = std::move(request)};
  model_runtime::Batch& batch = shaped.request.buffers;
  for (const InputDesc& desc : tensors.inputs) {
    checkMemory(desc.name, inputs.at(desc.name));
    batch.inputs.push_back(views.at(desc.name).data);
  }

  uint64_t room = batch.memoryLimit;
  for (std::size_t index = 0; const OutputDesc& desc : tensors.outputs) {
    HostTensor& output = shaped.outputs[desc.name];
    output.info = {desc.dataType, std::move(outputShapes[index++])};
    output.memory.dataSizeBytes = output.info.sizeInBytes();
    if (__builtin_sub_overflow(room, output.memory.dataSizeBytes, &room)) {
      fail("with output '{}' {}, the request is past the limit of {} bytes (maxRequestBytes)", desc.name,
           toString(output.info), batch.memoryLimit);
    }
    useBuffer(desc.name, buffers, output);
  }
  try {
    for (const OutputDesc& desc : tensors.outputs) {
      TensorMemory& memory = shaped.outputs.at(desc.name).memory;
      if (!memory.data) memory.data = popef::io::allocate(memory.dataSizeBytes);
      batch.outputs.push_back(memory.data.get());
    }
    // Nobody sees the runner's own memory until the request has succeeded.
    if (!buffers.empty()) batcher.holdBackOutputs(shaped.request);
  } catch (const std::bad_alloc&) {
    fail("not enough memory for the request's outputs");
  }
  return shaped;
}

}  // namespace poprt::runtime::detail
