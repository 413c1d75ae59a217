#include "runtime/ipu/tile_machine.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "runtime/base/parallel.hpp"
#include "runtime/kernels/kernel.hpp"

namespace poprt::ipu {
namespace {

using popef::io::Bytes;

template <typename T>
std::shared_ptr<T> reserveZeros(int64_t count) {
  const std::size_t size = count * sizeof(T);
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) fail("not enough address space for the tiles' memories ({} bytes)", size);
  ::madvise(memory, size, MADV_NOHUGEPAGE);  // A huge page would commit several tiles at a touch.
  return {static_cast<T*>(memory), [size](T* mapped) { ::munmap(mapped, size); }};
}

}  // namespace

TileMachine::TileMachine(const Chip& chip, int64_t codeBytes)
    : chip_(chip),
      usableBytes_(chip.target.tileBytes - codeBytes),
      data_(reserveZeros<std::byte>(chip.target.tiles * chip.target.tileBytes)),
      labels_(reserveZeros<Label>(chip.target.tiles * chip.target.tileBytes)) {}

int64_t TileMachine::locate(TileId tile, int64_t address, int64_t size) const {
  if (tile < 0 || tile >= chip_.target.tiles) fail("there is no tile {}", tile);
  if (size == 0) return 0;
  if (address < 0 || address + size > usableBytes_) {
    fail("Out of memory on tile {}: {} bytes are addressed, and its code leaves {} of {}", tile, address + size,
         usableBytes_, chip_.target.tileBytes);
  }
  return tile * chip_.target.tileBytes + address;
}

void TileMachine::write(TileId tile, Buffer buffer, std::span<const std::byte> bytes) {
  const int64_t start = locate(tile, buffer.address, std::ssize(bytes));
  std::ranges::copy(bytes, data_.get() + start);
  std::fill_n(labels_.get() + start, bytes.size(), buffer.label);
}

std::span<const std::byte> TileMachine::read(TileId tile, Buffer buffer, int64_t size) const {
  const int64_t start = locate(tile, buffer.address, size);
  const std::span labels(labels_.get() + start, size);
  const auto wrong = std::ranges::find_if(labels, [&](Label label) { return label != buffer.label; });
  if (wrong != labels.end()) {
    fail("tile {} reads address {}, which {}", tile, buffer.address + (wrong - labels.begin()),
         *wrong == 0 ? "it was never sent" : "holds another buffer's data: it was never sent, or was overwritten");
  }
  return {data_.get() + start, static_cast<std::size_t>(size)};
}

Cycles TileMachine::run(const TileInstruction& instruction) {
  std::visit([&](const auto& chosen) { execute(chosen); }, instruction);
  return cyclesOf(chip_, instruction);
}

void TileMachine::execute(const Exchange& exchange) {
  for (const Message& message : exchange.messages) {
    for (int32_t run = 0; run < message.runs; ++run) {
      const auto bytes =
          read(message.sender, {message.from + run * message.fromStride, exchange.source}, message.runBytes);
      for (const TileId receiver : exchange.groups.at(message.group)) {
        write(receiver, {message.to + run * message.toStride, exchange.destination}, bytes);
      }
    }
  }
}

void TileMachine::execute(const Compute& compute) {
  base::parallelFor(std::ssize(compute.vertices), [&](int64_t index, int) { execute(compute.vertices[index]); });
}

void TileMachine::execute(const Vertex& vertex) {
  const Codelet& codelet = *vertex.codelet;
  std::vector<Bytes> operands;
  for (const TensorType& type : codelet.operands) {
    const Buffer buffer = vertex.operands.at(operands.size());
    if (buffer.address % type.elementSize() != 0)
      fail("tile {} reads misaligned address {}", vertex.tile, buffer.address);
    const auto bytes = read(vertex.tile, buffer, type.bytes());
    operands.push_back(Bytes::borrow(bytes.data(), bytes.size()));
  }
  const Bytes result = kernels::evaluate(codelet.primitive, codelet.operands, operands, codelet.result.element);
  write(vertex.tile, vertex.result, result.span());
}

}  // namespace poprt::ipu
