#pragma once

#include "poprt/ipu/detail/state.hpp"
#include "runtime/simulator/cycle_model.hpp"

namespace poprt::ipu::detail {

/// Where a graph's variables are. Each tile holds its parts of them one after the other.
class Layout {
 public:
  /// Throws if an element has no tile, or a tile overflows.
  Layout(const GraphState& graph, const simulator::Chip& chip);

  simulator::Pieces piecesOf(const Tensor& tensor) const;
  /// Of the variable with this label.
  const std::string& nameOf(simulator::Label label) const { return names_.at(label); }

 private:
  uint64_t graph_;
  std::vector<simulator::Pieces> variables_;
  std::map<simulator::Label, std::string> names_;
};

}  // namespace poprt::ipu::detail
