#pragma once

#include <unordered_map>

#include "poprt/ipu/detail/layout.hpp"

namespace poprt::ipu::detail {

/// Turns users' programs into the tile programs that compiled models expand to as well.
class Lowering {
 public:
  using Printer = std::function<void(const std::string& line)>;

  Lowering(GraphState& graph, const Layout& layout, Printer print)
      : graph_(graph), layout_(layout), print_(std::move(print)) {}

  /// A program that is used many times is lowered once. The result keeps nothing of the graph.
  std::shared_ptr<const simulator::TileProgram> lower(const program::Program& program);

 private:
  simulator::TileProgram lower(const ProgramState::Loop& loop);
  simulator::TileProgram lower(const ProgramState::Copy& copy) const;
  simulator::TileProgram lower(const ComputeSet& computeSet) const;
  simulator::TileProgram lower(const ProgramState::Print& print) const;
  simulator::TileProgram lower(const ProgramState::Lookup& lookup) const;

  simulator::Pieces piecesOn(simulator::TileId tile, const Tensor& tensor, const std::string& user) const;

  GraphState& graph_;
  const Layout& layout_;
  Printer print_;
  std::unordered_map<const ProgramState*, std::shared_ptr<const simulator::TileProgram>> lowered_;
};

}  // namespace poprt::ipu::detail
