#include "poprt/runtime/detail/shaped_request.hpp"

#include <new>

#include "popef/io/bytes.hpp"
#include "runtime/base/text.hpp"

namespace poprt::runtime::detail {
namespace {

using program::Shape;

/// The size of RuntimeConfig::batchingDim in a request, which its first input sets. Without that axis it is one batch.
int64_t rowsOf(const RowBatcher& batcher, std::size_t model, const InputTensors& inputs) {
  const std::vector<InputDesc>& descs = batcher.signature().models()[model].inputs;
  if (!batcher.axis() || descs.empty()) return batcher.capacity(model);
  const Shape& shape = inputs.at(descs.front().name).info.shape();
  withContext([&] { return "input " + inQuotes(descs.front().name); }, [&] { program::checkShape(shape); });
  return *batcher.axis() < shape.size() ? shape[*batcher.axis()] : batcher.capacity(model);
}

/// For a fixed model: the shapes of one batch, with that many rows.
RequestShapes shapesOfRows(const Signature::Model& tensors, std::optional<std::size_t> axis, int64_t rows,
                           const InputTensors& inputs) {
  const auto shapeOf = [&](const DataDesc& desc) {
    Shape shape = desc.shape;
    if (axis) shape[*axis] = rows;
    return shape;
  };
  RequestShapes shapes;
  for (const InputDesc& desc : tensors.inputs) {
    const popef::TensorInfo expected(desc.dataType, shapes.inputs.emplace_back(shapeOf(desc)));
    if (inputs.at(desc.name).info == expected) continue;
    fail("input '{}' is {}, but the model takes {}{}", desc.name, toString(inputs.at(desc.name).info),
         toString(expected),
         axis ? formatted("; input '{}' sets the size of axis {}", tensors.inputs.front().name, *axis) : "");
  }
  for (const OutputDesc& desc : tensors.outputs) {
    withContext([&] { return "output " + inQuotes(desc.name); },
                [&] { program::checkShape(shapes.outputs.emplace_back(shapeOf(desc))); });
  }
  return shapes;
}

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

ShapedRequest acceptShaped(const RowBatcher& batcher, const InputTensors& inputs, const OutputMemoryView& buffers) {
  InputMemoryView views;
  for (const auto& [name, tensor] : inputs) {
    if (!popef::isKnown(tensor.info.dataType())) fail("input '{}' has no known element type", name);
    views.emplace(name, tensor.memory);
  }
  const std::size_t model = batcher.signature().routeByInputs(views, buffers);
  const Signature::Model& tensors = batcher.signature().models()[model];
  ShapedRequest shaped{.request = {.buffers = {.model = model}, .size = rowsOf(batcher, model, inputs)}};
  batcher.checkPadding(shaped.request);
  model_runtime::Batch& batch = shaped.request.buffers;
  RequestShapes shapes = batcher.openShapes() ? batcher.openShapes()->of(inputs)
                                              : shapesOfRows(tensors, batcher.axis(), shaped.request.size, inputs);
  if (batcher.openShapes()) batch.inputShapes = std::move(shapes.inputs);
  for (const InputDesc& desc : tensors.inputs) {
    checkMemory(desc.name, inputs.at(desc.name));
    batch.inputs.push_back(views.at(desc.name).data);
  }

  batch.memoryLimit = batcher.maxRequestBytes();
  uint64_t room = batch.memoryLimit;
  for (std::size_t index = 0; const OutputDesc& desc : tensors.outputs) {
    HostTensor& output = shaped.outputs[desc.name];
    output.info = {desc.dataType, std::move(shapes.outputs[index++])};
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
