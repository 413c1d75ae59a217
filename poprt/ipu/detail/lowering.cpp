#include "poprt/ipu/detail/lowering.hpp"

#include <set>

#include "popef/io/bytes.hpp"

namespace poprt::ipu::detail {

namespace {

/// As "[[1 2] [3 4]]".
std::string toText(const TensorType& type, std::span<const std::byte> bytes) {
  if (type.count() == 0) return "[]";
  std::string text;
  simulator::withStoredType(type.element, [&]<typename T>() {
    const auto bracketsAt = [&](int64_t position) {
      std::size_t count = 0;
      for (int64_t axis = 0; axis < type.rank(); ++axis) count += position % type.countFrom(axis) == 0 ? 1 : 0;
      return count;
    };
    for (int64_t position = 0; position < type.count(); ++position) {
      T element;
      std::memcpy(&element, &bytes[position * sizeof(T)], sizeof(T));
      using Shown = std::conditional_t<std::is_same_v<T, simulator::Half>, float, decltype(+element)>;
      text.append(position > 0 ? 1 : 0, ' ').append(bracketsAt(position), '[');
      text.append(formatted("{}", static_cast<Shown>(element))).append(bracketsAt(position + 1), ']');
    }
  });
  return text;
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): a program's depth is bounded when it is built.
std::shared_ptr<const simulator::TileProgram> Lowering::lower(const program::Program& program) {
  const ProgramState& state = Access::of(program);
  if (const auto known = lowered_.find(&state); known != lowered_.end()) return known->second;
  simulator::TileProgram instructions = std::visit([&](const auto& action) { return lower(action); }, state.action);
  return lowered_[&state] = std::make_shared<simulator::TileProgram>(std::move(instructions));
}

simulator::TileProgram Lowering::lower(const ProgramState::Loop& loop) {
  const auto body = std::make_shared<simulator::TileProgram>();
  for (const program::Program& program : loop.body) body->emplace_back(simulator::Repeat{1, lower(program)});
  return {simulator::Repeat{loop.count, body}};
}
// NOLINTEND(misc-no-recursion)

simulator::TileProgram Lowering::lower(const ProgramState::Copy& copy) const {
  const simulator::Pieces source = layout_.piecesOf(copy.source);
  const simulator::Pieces destination = layout_.piecesOf(copy.destination);
  // Tiles that get the same bytes at the same address hear one multicast.
  std::map<std::tuple<simulator::TileId, simulator::Address, simulator::Address, int32_t>, std::set<simulator::TileId>>
      listeners;
  for (const auto& [range, receiver, address] : destination.list) {
    for (const auto& [part, sender, from] : source.slice(range).list)
      listeners[{sender, from, address + part.begin, part.size()}].insert(receiver);
  }
  simulator::Exchange exchange{source.label, destination.label};
  for (const auto& [message, tiles] : listeners) {
    const auto [sender, from, to, bytes] = message;
    exchange.messages.push_back({sender, static_cast<int32_t>(exchange.groups.size()), from, to, bytes});
    exchange.groups.emplace_back(tiles.begin(), tiles.end());
  }
  return {simulator::Sync(), std::move(exchange)};
}

simulator::Pieces Lowering::piecesOn(simulator::TileId tile, const Tensor& tensor, const std::string& user) const {
  simulator::Pieces pieces = layout_.piecesOf(tensor);
  for (const simulator::Pieces::Piece& piece : pieces.list) {
    if (piece.tile != tile)
      fail("{} is on tile {} and sees no other, but {} has elements on tile {}", user, tile, Access::of(tensor).name,
           piece.tile);
  }
  return pieces;
}

simulator::TileProgram Lowering::lower(const ComputeSet& computeSet) const {
  const auto& [name, definitions] = Access::of(computeSet, graph_);
  const std::string user = "a vertex of " + name;
  simulator::NativeCompute compute;
  std::vector<const TensorState*> written;
  for (const VertexDefinition& definition : definitions) {
    simulator::NativeVertex& vertex =
        compute.vertices.emplace_back(simulator::NativeVertex{.tile = definition.tile, .cycles = definition.cycles});
    for (const Tensor& input : definition.inputs) vertex.inputs.push_back(piecesOn(vertex.tile, input, user));
    for (const Tensor& output : definition.outputs) {
      vertex.outputs.push_back(piecesOn(vertex.tile, output, user));
      written.push_back(&Access::of(output));
    }
    vertex.body = [definition](const simulator::NativeVertex::Operands& inputs,
                               simulator::NativeVertex::Operands& outputs) {
      VertexState state{definition, inputs, outputs};
      definition.body(Vertex(state));
    };
  }
  expectApart(written, "the outputs of " + name);
  return {simulator::Sync(), std::move(compute)};
}

simulator::TileProgram Lowering::lower(const ProgramState::Print& print) const {
  const std::string prefix = print.title.empty() ? "" : print.title + ": ";
  return {simulator::Show{layout_.piecesOf(print.tensor),
                          [prefix, type = Access::of(print.tensor).type, printLine = print_](
                              std::span<const std::byte> bytes) { printLine(prefix + toText(type, bytes)); }}};
}

simulator::TileProgram Lowering::lower(const ProgramState::Lookup& lookup) const {
  const simulator::TileId receiver = layout_.piecesOf(lookup.result).list.front().tile;
  if (lookup.isSetup) return {simulator::PrepareLookup{lookup.id}};
  const std::string user = "the lookup into " + Access::of(lookup.result).name;
  const auto selectorOf = [&](const Tensor& selector) {
    const simulator::Pieces pieces = piecesOn(receiver, selector, user);
    return simulator::Lookup::Selector{{pieces.list.front().address, pieces.label}, selector.elementType()};
  };
  const simulator::Lookup::ByTile selectors{selectorOf(lookup.tileSelector), selectorOf(lookup.elementSelector),
                                            Access::of(lookup.data).type.elementSize()};
  return {simulator::Lookup{lookup.id, std::make_shared<simulator::Pieces>(layout_.piecesOf(lookup.data)), selectors,
                            piecesOn(receiver, lookup.result, user)}};
}

}  // namespace poprt::ipu::detail
