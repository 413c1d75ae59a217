#include "poprt/runtime/detail/row_batcher.hpp"

#include <algorithm>
#include <cstring>

#include "poprt/logging.hpp"
#include "poprt/runtime/detail/row_independence.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::runtime::detail {
namespace {

/// A position on the middle axis of a tensor that has `rows` of them.
template <typename Memory>
struct RowOf {
  Memory* data;
  int64_t rows;
  int64_t row;
};

void copyRows(const auto& layout, RowOf<const void> from, RowOf<void> to, int64_t count) {
  for (int64_t outer = 0; outer < layout.outer; ++outer) {
    std::copy_n(static_cast<const std::byte*>(from.data) + (outer * from.rows + from.row) * layout.innerBytes,
                count * layout.innerBytes,
                static_cast<std::byte*>(to.data) + (outer * to.rows + to.row) * layout.innerBytes);
  }
}

}  // namespace

RowBatcher::RowBatcher(const popef::Metadata& metadata, const RuntimeConfig& config)
    : signature_(metadata, config.validateIOParams), maxRequestBytes_(config.maxRequestBytes) {
  if (metadata.pack() && metadata.pack()->automatic)
    fail("the archive was compiled with --pack, and needs a PackRunner");
  if (config.batchingDim != RuntimeConfig().batchingDim) axis_ = config.batchingDim;
  for (const Signature::Model& tensors : signature_.models()) models_.push_back(layOut(tensors));
  keepFillers(config.flushByName);
}

void RowBatcher::studyProgram(const std::shared_ptr<const popef::Model>& archive) {
  if (!axis_) return;
  const device::LinkedProgram linked = device::link(archive);
  for (std::size_t model = 0; model < models_.size(); ++model) {
    if (models_[model].rows == 1) continue;
    Model& own = models_[model];
    const std::optional<RowMixing> mixing = findWhereRowsMayMix(linked, model, static_cast<int64_t>(*axis_));
    own.sharesBatches = !mixing;
    if (!mixing) continue;
    // With flushByName, the user has chosen what pads a batch.
    if (std::ranges::all_of(own.inputs, [](const Layout& input) { return input.filler.empty(); })) {
      own.padsWithCopies = mixing->padding == RowMixing::HarmlessPadding::kCopies;
      if (mixing->padding == RowMixing::HarmlessPadding::kNone) own.whyNoPadding = mixing->place;
    }
    logging::warn("each request {} batches of its own, because {} may mix the rows of batchingDim",
                  own.whyNoPadding ? "must fill" : "gets", mixing->place);
  }
}

RowBatcher::Model RowBatcher::layOut(const Signature::Model& tensors) {
  Model model;
  const DataDesc* first = nullptr;
  int64_t offset = 0;
  const auto layOutTensor = [&](const DataDesc& desc) -> Layout {
    if (!axis_) return {.innerBytes = desc.sizeInBytes};
    if (*axis_ >= desc.shape.size() || desc.shape[*axis_] == 0) {
      fail("batchingDim is {}, but '{}' is {}, with no rows on that axis", *axis_, desc.name, typeOf(desc));
    }
    if (first == nullptr) first = &desc;
    model.rows = first->shape[*axis_];
    if (desc.shape[*axis_] != model.rows) {
      fail("batchingDim is {}, but '{}' {} and '{}' {} differ on that axis", *axis_, first->name, typeOf(*first),
           desc.name, typeOf(desc));
    }
    const int64_t outer = std::max<int64_t>(1, program::product(std::span(desc.shape).first(*axis_)));
    if (program::product(std::span(desc.shape).subspan(*axis_ + 1)) * popef::sizeInBits(desc.dataType) % 8 != 0) {
      fail("batchingDim is {}, but the rows of '{}' {} are not whole bytes", *axis_, desc.name, typeOf(desc));
    }
    return {outer, desc.sizeInBytes / outer / model.rows, std::exchange(offset, offset + desc.sizeInBytes)};
  };
  std::ranges::transform(tensors.inputs, std::back_inserter(model.inputs), layOutTensor);
  std::ranges::transform(tensors.outputs, std::back_inserter(model.outputs), layOutTensor);
  stagingBytes_ = std::max(stagingBytes_, offset);
  return model;
}

void RowBatcher::keepFillers(const std::pair<InputMemoryView, OutputMemoryView>& flushByName) {
  for (const auto& [name, view] : flushByName.first) positionOf("flushByName input", name, signature_.all().inputs);
  for (const auto& [name, view] : flushByName.second) positionOf("flushByName output", name, signature_.all().outputs);
  for (std::size_t model = 0; model < models_.size(); ++model) {
    for (std::size_t index = 0; const InputDesc& desc : signature_.models()[model].inputs) {
      Layout& layout = models_[model].inputs[index++];
      const auto given = flushByName.first.find(desc.name);
      if (given == flushByName.first.end()) continue;
      const auto* data = static_cast<const char*>(given->second.data);
      const auto size = static_cast<int64_t>(given->second.dataSizeBytes);
      if ((size != layout.rowBytes() && size != desc.sizeInBytes) || (data == nullptr && size > 0)) {
        fail("flushByName input '{}' must be one row or one batch of {}, not {} bytes", desc.name, typeOf(desc),
             data == nullptr ? 0 : size);
      }
      layout.filler.assign(data, data + size);
    }
  }
}

// Views carry no shape, so the inputs' bytes must tell.
int64_t RowBatcher::countRows(std::size_t model, const InputMemoryView& inputs) const {
  std::optional<uint64_t> fewest;
  for (std::size_t index = 0; const InputDesc& desc : signature_.models()[model].inputs) {
    const auto rowBytes = static_cast<uint64_t>(models_[model].inputs[index++].rowBytes());
    if (rowBytes == 0) continue;
    const uint64_t size = inputs.at(desc.name).dataSizeBytes;
    if (size < rowBytes || size > INT64_MAX || (signature_.isStrict() && size % rowBytes != 0)) {
      fail("input '{}' has {} bytes, but {} takes {} for each {}", desc.name, size, typeOf(desc), rowBytes,
           axis_ ? "row" : "batch");
    }
    fewest = std::min(fewest.value_or(UINT64_MAX), size / rowBytes);
  }
  return fewest ? static_cast<int64_t>(*fewest) : capacity(model);
}

Request RowBatcher::accept(const InputMemoryView& inputs, const OutputMemoryView& outputs) const {
  const std::size_t model = signature_.route(inputs, outputs);
  Request request{.buffers = {.model = model}, .size = countRows(model, inputs)};
  checkPadding(request);
  const auto collect = [&](std::string_view role, const auto& views, const std::vector<DataDesc>& descs,
                           const std::vector<Layout>& layouts, auto& buffers) {
    buffers.reserve(descs.size());
    for (const DataDesc& desc : descs) {
      const auto [data, size] = views.at(desc.name);
      uint64_t needed = 0;
      if (__builtin_mul_overflow(request.size, layouts[buffers.size()].rowBytes(), &needed)) needed = UINT64_MAX;
      if (size < needed || (signature_.isStrict() && size > needed)) {
        fail("{} '{}' has {} bytes, but {} {} of {} take {}; the shortest input sets that count", role, desc.name, size,
             request.size, axis_ ? "row(s)" : "batch(es)", typeOf(desc), needed);
      }
      if (data == nullptr && needed > 0) fail("{} '{}' is a null pointer", role, desc.name);
      buffers.push_back(data);
    }
  };
  const Signature::Model& tensors = signature_.models()[model];
  collect("input", inputs, tensors.inputs, models_[model].inputs, request.buffers.inputs);
  collect("output", outputs, tensors.outputs, models_[model].outputs, request.buffers.outputs);
  holdBackOutputs(request);
  return request;
}

// The first input sets the size of batchingDim. Without that axis, a request is one batch.
int64_t RowBatcher::countRows(std::size_t model, const InputTensors& inputs) const {
  const std::vector<InputDesc>& descs = signature_.models()[model].inputs;
  if (!axis_ || descs.empty()) return capacity(model);
  const program::Shape& shape = inputs.at(descs.front().name).info.shape();
  withContext([&] { return "input " + inQuotes(descs.front().name); }, [&] { program::checkShape(shape); });
  return *axis_ < shape.size() ? shape[*axis_] : capacity(model);
}

RowBatcher::Measured RowBatcher::measure(std::size_t model, const InputTensors& inputs) const {
  Measured measured{{.buffers = {.model = model, .memoryLimit = maxRequestBytes_}, .size = countRows(model, inputs)}};
  checkPadding(measured.request);
  const auto shapeOf = [&](const DataDesc& desc) {
    program::Shape shape = desc.shape;
    if (axis_) shape[*axis_] = measured.request.size;
    return shape;
  };
  const Signature::Model& tensors = signature_.models()[model];
  for (const InputDesc& desc : tensors.inputs) {
    const popef::TensorInfo expected(desc.dataType, shapeOf(desc));
    if (inputs.at(desc.name).info == expected) continue;
    fail("input '{}' is {}, but the model takes {}{}", desc.name, toString(inputs.at(desc.name).info),
         toString(expected),
         axis_ ? formatted("; input '{}' sets the size of axis {}", tensors.inputs.front().name, *axis_) : "");
  }
  measured.outputShapes.emplace();
  for (const OutputDesc& desc : tensors.outputs) {
    withContext([&] { return "output " + inQuotes(desc.name); },
                [&] { program::checkShape(measured.outputShapes->emplace_back(shapeOf(desc))); });
  }
  return measured;
}

void RowBatcher::checkPadding(const Request& request) const {
  const Model& model = models_[request.buffers.model];
  if (!model.whyNoPadding || request.size % model.rows == 0) return;
  fail("send whole batches of {} rows, not {}: {} may mix the rows of batchingDim, so padding could change the answer",
       model.rows, request.size, *model.whyNoPadding);
}

// A request in several batches would write its first rows before it has read its last, which may be in the same memory,
// or may yet fail.
void RowBatcher::holdBackOutputs(Request& request) const {
  if (request.size <= 1 || isOneBatch(request)) return;
  for (std::size_t index = 0; const Layout& layout : models_[request.buffers.model].outputs) {
    void*& buffer = request.buffers.outputs[index++];
    const auto size = static_cast<std::size_t>(request.size * layout.rowBytes());
    request.heldBack.push_back({popef::io::allocate(size), size, buffer});
    buffer = request.heldBack.back().memory.get();
  }
}

bool RowBatcher::isFull(const Batch& batch) const {
  return batch.used == capacity(batch.model) || (batch.used > 0 && !models_[batch.model].sharesBatches);
}

int64_t RowBatcher::place(Batch& batch, Piece piece) const {
  piece.count = std::min(piece.count, capacity(batch.model) - batch.used);
  piece.slot = std::exchange(batch.used, batch.used + piece.count);
  return batch.pieces.emplace_back(std::move(piece)).count;
}

bool RowBatcher::staysInPlace(const Batch& batch, const Layout& layout) const {
  return batch.pieces.size() == 1 && batch.used == capacity(batch.model) && layout.outer == 1;
}

void RowBatcher::gather(const Batch& batch, Padding padding, std::byte* staging, model_runtime::Batch& run) const {
  const Model& model = models_[batch.model];
  const Piece& first = batch.pieces.front();
  run = first.ticket->buffers;
  run.outputsArePrivate = run.outputsArePrivate && batch.pieces.size() == 1;
  for (std::size_t index = 0; index < model.inputs.size(); ++index) {
    const Layout& layout = model.inputs[index];
    if (staysInPlace(batch, layout)) {
      run.inputs[index] = static_cast<const std::byte*>(run.inputs[index]) + first.first * layout.innerBytes;
      continue;
    }
    std::byte* staged = staging + layout.stagingOffset;
    for (const auto& [ticket, row, count, slot] : batch.pieces) {
      copyRows(layout, {ticket->buffers.inputs[index], ticket->size, row}, {staged, model.rows, slot}, count);
    }
    pad(batch, padding, layout, staged);
    run.inputs[index] = staged;
  }
  for (std::size_t index = 0; index < model.outputs.size(); ++index) {
    const Layout& layout = model.outputs[index];
    run.outputs[index] = staysInPlace(batch, layout)
                             ? static_cast<std::byte*>(run.outputs[index]) + first.first * layout.innerBytes
                             : staging + layout.stagingOffset;
  }
}

void RowBatcher::pad(const Batch& batch, Padding padding, const Layout& layout, std::byte* staged) const {
  const int64_t rows = capacity(batch.model);
  for (int64_t slot = batch.used; slot < rows; ++slot) {
    if (padding == Padding::kOwnValues || models_[batch.model].padsWithCopies) {
      copyRows(layout, {staged, rows, 0}, {staged, rows, slot}, 1);
    } else if (!layout.filler.empty()) {
      const int64_t fillerRows = std::ssize(layout.filler) / layout.rowBytes();
      copyRows(layout, {layout.filler.data(), fillerRows, slot % fillerRows}, {staged, rows, slot}, 1);
    } else {
      for (int64_t outer = 0; outer < layout.outer; ++outer) {
        std::memset(staged + (outer * rows + slot) * layout.innerBytes, 0, layout.innerBytes);
      }
    }
  }
}

void RowBatcher::scatter(const Batch& batch, const model_runtime::Batch& run) const {
  const Model& model = models_[batch.model];
  for (std::size_t index = 0; index < model.outputs.size(); ++index) {
    const Layout& layout = model.outputs[index];
    if (staysInPlace(batch, layout)) continue;
    for (const auto& [ticket, row, count, slot] : batch.pieces) {
      copyRows(layout, {run.outputs[index], model.rows, slot}, {ticket->buffers.outputs[index], ticket->size, row},
               count);
    }
  }
}

}  // namespace poprt::runtime::detail
