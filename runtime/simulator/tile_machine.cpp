#include "runtime/simulator/tile_machine.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::simulator {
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

TileMachine::TileMachine(const Chip& chip, std::vector<int64_t> codeBytes)
    : chip_(chip),
      codeBytes_(std::move(codeBytes)),
      data_(reserveZeros<std::byte>(chip.allTiles() * chip.target.tileBytes)),
      labels_(reserveZeros<Label>(chip.allTiles() * chip.target.tileBytes)) {}

int64_t TileMachine::locate(TileId tile, int64_t address, int64_t size) const {
  if (tile < 0 || tile >= chip_.allTiles()) fail("there is no tile {}", tile);
  if (size == 0) return 0;
  const int64_t usableBytes = chip_.target.tileBytes - chip_.codeBytesOf(tile, codeBytes_);
  if (address < 0 || address + size > usableBytes) {
    fail("Out of memory on tile {}: {} bytes are addressed, and its code leaves {} of {}", tile, address + size,
         usableBytes, chip_.target.tileBytes);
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
    throw UnwrittenError(
        formatted(
            "tile {} reads address {}, which {}", tile, buffer.address + (wrong - labels.begin()),
            *wrong == 0 ? "it was never sent" : "holds another buffer's data: it was never sent, or was overwritten"),
        buffer.label);
  }
  return {data_.get() + start, static_cast<std::size_t>(size)};
}

void TileMachine::write(const Pieces& array, std::span<const std::byte> bytes) {
  for (const auto& [range, tile, address] : array.list)
    write(tile, {address, array.label}, bytes.subspan(range.begin, range.size()));
}

std::vector<std::byte> TileMachine::read(const Pieces& array) const {
  std::vector<std::byte> bytes(array.bytes());
  for (const auto& [range, tile, address] : array.list)
    std::ranges::copy(read(tile, {address, array.label}, range.size()), bytes.begin() + range.begin);
  return bytes;
}

// NOLINTBEGIN(misc-no-recursion): whoever builds a program bounds its nesting.
Cycles TileMachine::run(const TileInstruction& instruction) {
  return std::visit(
      [&](const auto& chosen) {
        if constexpr (std::is_void_v<decltype(execute(chosen))>) {
          execute(chosen);
          return cyclesOf(chip_, instruction);
        } else {
          return execute(chosen);
        }
      },
      instruction);
}

Cycles TileMachine::execute(const Repeat& repeat) {
  Cycles cycles;
  for (int64_t turn = 0; turn < repeat.count; ++turn) {
    for (const TileInstruction& instruction : *repeat.body) cycles += run(instruction);
  }
  return cycles;
}
// NOLINTEND(misc-no-recursion)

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

void TileMachine::execute(const NativeCompute& compute) {
  std::vector<NativeVertex::Operands> results;
  for (const NativeVertex& vertex : compute.vertices) {
    // Only the addresses of its operands count, so it cannot reach another tile.
    const auto fetch = [&](const Pieces& array, bool mustBeWritten) {
      std::vector<std::byte> bytes(array.bytes());
      for (const auto& [range, tile, address] : array.list) {
        if (mustBeWritten) read(vertex.tile, {address, array.label}, range.size());
        std::copy_n(data_.get() + locate(vertex.tile, address, range.size()), range.size(),
                    bytes.begin() + range.begin);
      }
      return bytes;
    };
    NativeVertex::Operands inputs;
    NativeVertex::Operands& outputs = results.emplace_back();
    for (const Pieces& input : vertex.inputs) inputs.push_back(fetch(input, true));
    for (const Pieces& output : vertex.outputs) outputs.push_back(fetch(output, false));
    vertex.body(inputs, outputs);
  }
  for (auto result = results.begin(); const NativeVertex& vertex : compute.vertices) {
    for (auto bytes = result++->begin(); const Pieces& output : vertex.outputs) write(output, *bytes++);
  }
}

int64_t TileMachine::readIndex(const Lookup& lookup, const Lookup::Selector& selector) const {
  const auto [buffer, type] = selector;
  const auto bytes = read(lookup.result.list.front().tile, buffer, TensorType{type}.elementSize());
  return withElementType(type, [&]<typename T>() {
    T index;
    std::memcpy(&index, bytes.data(), sizeof(T));
    return static_cast<int64_t>(index);
  });
}

int64_t TileMachine::startOf(const Lookup& lookup, const Lookup::ByTile& selectors) const {
  const int64_t sender = readIndex(lookup, selectors.tile);
  const int64_t element = readIndex(lookup, selectors.element);
  const int64_t offset = element * selectors.elementSize;
  int64_t held = 0;
  for (const auto& [range, tile, address] : lookup.data->list) {
    if (tile != sender) continue;
    if (offset >= held && offset < held + range.size()) return range.begin + offset - held;
    held += range.size();
  }
  if (held == 0) fail("the lookup's tile selector is {}, but that tile holds none of the data", sender);
  fail("the lookup's element selector is {}, but tile {} holds {} elements of the data", element, sender,
       held / selectors.elementSize);
}

int64_t TileMachine::startOf(const Lookup& lookup, const Lookup::ByRow& selector) const {
  const int64_t index = readIndex(lookup, selector.index);
  const int64_t rows = lookup.data->bytes() / lookup.result.bytes();
  if (index < -rows || index >= rows) fail("index {} is out of range for an axis of size {}", index, rows);
  return (index < 0 ? index + rows : index) * lookup.result.bytes();
}

Cycles TileMachine::execute(const Lookup& lookup) {
  if (!preparedLookups_.contains(lookup.id)) fail("a lookup's exchange has run before its setup");
  const int64_t start = std::visit([&](const auto& selectors) { return startOf(lookup, selectors); }, lookup.selectors);
  const int64_t size = lookup.result.bytes();
  if (start + size > lookup.data->bytes()) fail("the lookup's slice runs past the end of the data");

  const Pieces sent = lookup.data->slice({start, start + size});
  write(lookup.result, read(sent));
  int64_t overLinks = 0;
  for (const auto& [range, tile, address] : sent.list) {
    if (chip_.ipuOf(tile) != chip_.ipuOf(lookup.result.list.front().tile)) overLinks += range.size();
  }
  return withLinks(chip_, lookupCycles(chip_, size), overLinks);
}

}  // namespace poprt::simulator
