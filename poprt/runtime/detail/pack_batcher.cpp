#include "poprt/runtime/detail/pack_batcher.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "runtime/program/tensor_type.hpp"

namespace poprt::runtime::detail {
namespace {

using Role = PackedTensor::Role;

/// The number of ones before the zeros.
int64_t countTokens(const DataDesc& mask, const void* data, int64_t count) {
  const popef::DataType type = mask.dataType == popef::DataType::BOOL ? popef::DataType::U8 : mask.dataType;
  return program::withStoredType(type, [&]<typename T>() {
    int64_t length = 0;
    for (int64_t token = 0; token < count; ++token) {
      T value{};
      std::memcpy(&value, static_cast<const std::byte*>(data) + token * sizeof(T), sizeof(T));
      if (value == T(0)) continue;
      if (value != T(1)) fail("the mask '{}' must hold ones and then zeros, but token {} is neither", mask.name, token);
      if (length++ != token) fail("the mask '{}' has a hole or padding on the left, before token {}", mask.name, token);
    }
    return length;
  });
}

/// Calls `copy(inRequest, inPack, bytes)` for each run of a request's tokens. The request has room for `length`.
void forEachRun(const PackedTensor& tensor, int64_t count, int64_t length, int64_t start, const auto& copy) {
  if (tensor.outer == 1) return copy(0, start * tensor.entryBytes, count * tensor.entryBytes);
  const int64_t inner = tensor.entryBytes / tensor.outer;
  for (int64_t outer = 0; outer < tensor.outer; ++outer) {
    for (int64_t token = 0; token < count; ++token)
      copy((outer * length + token) * inner, (start + token) * tensor.entryBytes + outer * inner, inner);
  }
}

/// Each piece's position among the requests of the pack, which under FirstFit is not that of its arrival.
std::vector<int64_t> ranksOf(const std::vector<int64_t>& starts) {
  std::vector<int64_t> sorted = starts;
  std::ranges::sort(sorted);
  std::vector<int64_t> ranks = starts;
  for (int64_t& rank : ranks) rank = std::ranges::lower_bound(sorted, rank) - sorted.begin();
  return ranks;
}

}  // namespace

void storeNumbers(const std::vector<int64_t>& numbers, popef::DataType type, std::byte* to) {
  program::withStoredType(type, [&]<typename T>() {
    for (const int64_t number : numbers) {
      const auto value = static_cast<T>(number);
      if (static_cast<int64_t>(value) != number)
        fail("{} cannot number the requests of this pack; lower maxValidNum", toString(type));
      std::memcpy(std::exchange(to, to + sizeof(T)), &value, sizeof(T));
    }
  });
}

std::pair<int64_t, int64_t> PackBatcher::lengthsOf(const InputMemoryView& inputs) const {
  const PackedTensor& tensor = layout_.inputs[layout_.lengthInput];
  const auto [data, size] = inputs.at(tensor.stored.name);
  if (size % tensor.entryBytes != 0 || size > INT32_MAX) {
    fail("input '{}' has {} bytes, but each token takes {}", tensor.stored.name, size, tensor.entryBytes);
  }
  const auto padded = static_cast<int64_t>(size / tensor.entryBytes);
  if (data == nullptr && padded > 0) fail("input '{}' is a null pointer", tensor.stored.name);
  const int64_t length = layout_.config.maskName.empty() ? padded : countTokens(tensor.stored, data, padded);
  if (length == 0) fail("the request is empty: input '{}' has no tokens", tensor.stored.name);
  if (length > layout_.maxLength)
    fail("the request is too long: it has {} tokens, and the model takes {}", length, layout_.maxLength);
  return {padded, length};
}

Request PackBatcher::accept(const InputMemoryView& inputs, const OutputMemoryView& outputs) const {
  signature_.route(inputs, outputs);
  const auto [padded, length] = lengthsOf(inputs);
  Request request{.size = length};
  for (const PackedTensor& tensor : layout_.inputs) {
    const auto [data, size] = tensor.comesFromRequests() ? inputs.at(tensor.stored.name) : ConstTensorMemoryView();
    const bool trimmed = tensor.mayBeTrimmed && std::cmp_equal(size, length * tensor.entryBytes);
    const int64_t rows = tensor.role == Role::kPerToken ? (trimmed ? length : padded)
                         : tensor.comesFromRequests()   ? 1
                                                        : 0;
    if (std::cmp_not_equal(size, rows * tensor.entryBytes)) {
      if (tensor.role == Role::kPerRequest)
        fail("input '{}' has {} bytes, but takes {}", tensor.stored.name, size, tensor.entryBytes);
      fail("the inputs differ in length: '{}' has {} tokens, for which '{}' needs {} bytes, but it has {}",
           layout_.inputs[layout_.lengthInput].stored.name, padded, tensor.stored.name, padded * tensor.entryBytes,
           size);
    }
    if (data == nullptr && size > 0) fail("input '{}' is a null pointer", tensor.stored.name);
    request.buffers.inputs.push_back(data);
    request.paddedLengths.push_back(rows);
  }
  for (const PackedTensor& tensor : layout_.outputs) {
    const auto [data, size] = outputs.at(tensor.stored.name);
    const int64_t needed = (tensor.role == Role::kPerToken ? length : 1) * tensor.entryBytes;
    if (std::cmp_less(size, needed)) {
      fail("output '{}' has {} bytes, but the request's {} takes {}", tensor.stored.name, size,
           typeOf(tensor.ofRequest(length)), needed);
    }
    if (data == nullptr && needed > 0) fail("output '{}' is a null pointer", tensor.stored.name);
    request.buffers.outputs.push_back(data);
  }
  return request;
}

std::optional<int64_t> PackBatcher::findSlot(const Batch& batch, int64_t length) const {
  const PackRunnerConfig& config = layout_.config;
  if (std::ssize(batch.pieces) >= config.maxValidNum) return std::nullopt;
  if (!config.disableDataAcrossRows)
    return batch.used + length <= capacity(0) ? std::optional(batch.used) : std::nullopt;
  const int64_t rowsInUse = std::ssize(batch.rowEnds);
  for (int64_t row = config.algo == PackAlgorithm::FirstFit ? 0 : std::max<int64_t>(rowsInUse - 1, 0); row < rowsInUse;
       ++row) {
    const int64_t start = batch.rowEnds[row] + config.delimiterNum;
    if (start + length <= layout_.rowLength) return row * layout_.rowLength + start;
  }
  return rowsInUse < layout_.rows ? std::optional(rowsInUse * layout_.rowLength) : std::nullopt;
}

int64_t PackBatcher::place(Batch& batch, Piece piece) const {
  const std::optional<int64_t> slot = findSlot(batch, piece.count);
  if (!slot) return 0;
  piece.slot = *slot;
  const auto row = static_cast<std::size_t>(*slot / layout_.rowLength);
  batch.rowEnds.resize(std::max(batch.rowEnds.size(), row + 1));
  batch.rowEnds[row] = *slot % layout_.rowLength + piece.count;
  batch.used += piece.count;
  return batch.pieces.emplace_back(std::move(piece)).count;
}

std::vector<int64_t> PackBatcher::startsOf(const Batch& batch) const {
  std::vector<int64_t> starts;
  starts.reserve(batch.pieces.size());
  for (int64_t end = 0; const Piece& piece : batch.pieces)
    starts.push_back(layout_.automatic ? std::exchange(end, end + piece.count) : piece.slot);
  return starts;
}

std::vector<int64_t> PackBatcher::tableFor(const PackedTensor& tensor, const Batch& batch,
                                           const std::vector<int64_t>& starts) const {
  // On the tiles every slot is computed, so the unused ones stand for the first request.
  std::vector<int64_t> table(tensor.stored.sizeInBytes / tensor.entryBytes,
                             tensor.role == Role::kLengths ? batch.pieces.front().count : 0);
  const std::vector<int64_t> ranks = ranksOf(starts);
  std::vector<int64_t> sorted = starts;
  std::ranges::sort(sorted);
  const bool byRows = layout_.config.disableDataAcrossRows;
  for (std::size_t index = 0; index < starts.size(); ++index) {
    const int64_t start = starts[index];
    const int64_t length = batch.pieces[index].count;
    const int64_t rank = ranks[index];
    const int64_t rowStart = start - start % layout_.rowLength;
    switch (tensor.role) {
      case Role::kOwners: std::fill_n(table.begin() + start, length, rank); break;
      case Role::kPositions: std::iota(table.begin() + start, table.begin() + start + length, 0); break;
      case Role::kStarts: table[rank] = start; break;
      case Role::kLengths: table[rank] = length; break;
      case Role::kUnpackInfo: {
        const int64_t next = rank + 1 < std::ssize(sorted) ? sorted[rank + 1] : rowStart + layout_.rowLength;
        table[rank] = byRows ? next - start : length;
        break;
      }
      default: {  // The mask.
        const int64_t firstOfRow = byRows ? std::ranges::lower_bound(sorted, rowStart) - sorted.begin() : 0;
        std::fill_n(table.begin() + start, length, rank - firstOfRow + 1);
      }
    }
  }
  return table;
}

void PackBatcher::gather(const Batch& batch, Padding padding, std::byte* staging, model_runtime::Batch& run) const {
  const std::vector<int64_t> starts = startsOf(batch);
  const std::vector<int64_t> ranks = ranksOf(starts);
  run = {};
  if (layout_.automatic) run = {.tokens = batch.used, .requests = std::ssize(starts)};
  for (const PackedTensor& tensor : layout_.outputs) run.outputs.push_back(staging + tensor.stagingOffset);

  for (const PackedTensor& tensor : layout_.inputs) {
    const std::size_t input = run.inputs.size();
    std::byte* staged = staging + tensor.stagingOffset;
    run.inputs.push_back(staged);
    if (!tensor.comesFromRequests() || (!layout_.automatic && tensor.stored.name == layout_.config.maskName)) {
      storeNumbers(tableFor(tensor, batch, starts), tensor.stored.dataType, staged);
      continue;
    }
    std::fill_n(staged, tensor.stored.sizeInBytes, std::byte{0});
    for (std::size_t index = 0; index < starts.size(); ++index) {
      const Request& request = *batch.pieces[index].ticket;
      const bool perToken = tensor.role == Role::kPerToken;
      forEachRun(tensor, perToken ? request.size : 1, request.paddedLengths[input],
                 perToken ? starts[index] : ranks[index], [&](int64_t from, int64_t to, int64_t bytes) {
                   std::copy_n(static_cast<const std::byte*>(request.buffers.inputs[input]) + from, bytes, staged + to);
                 });
    }
    // This padding is for a request that runs alone, and so starts the pack.
    const int64_t filled = (tensor.role == Role::kPerToken ? batch.used : 1) * tensor.entryBytes;
    for (int64_t offset = filled; padding == Padding::kOwnValues && offset < tensor.stored.sizeInBytes;
         offset += tensor.entryBytes) {
      std::copy_n(staged, tensor.entryBytes, staged + offset);
    }
  }
}

void PackBatcher::scatter(const Batch& batch, const model_runtime::Batch& run) const {
  const std::vector<int64_t> starts = startsOf(batch);
  const std::vector<int64_t> ranks = ranksOf(starts);
  for (std::size_t output = 0; output < layout_.outputs.size(); ++output) {
    const PackedTensor& tensor = layout_.outputs[output];
    const bool perToken = tensor.role == Role::kPerToken;
    for (std::size_t index = 0; index < starts.size(); ++index) {
      const Request& request = *batch.pieces[index].ticket;
      forEachRun(tensor, perToken ? request.size : 1, request.size, perToken ? starts[index] : ranks[index],
                 [&](int64_t to, int64_t from, int64_t bytes) {
                   std::copy_n(static_cast<const std::byte*>(run.outputs[output]) + from, bytes,
                               static_cast<std::byte*>(request.buffers.outputs[output]) + to);
                 });
    }
  }
}

}  // namespace poprt::runtime::detail
