#pragma once

#include "poprt/ipu/detail/state.hpp"
#include "runtime/ipu/cycle_model.hpp"

namespace poprt::ipu::detail {

/// Where a graph's variables are. Each tile holds its parts of them one after the other.
class Layout {
 public:
  /// Throws if an element has no tile, or a tile overflows.
  Layout(const GraphState& graph, const sim::Chip& chip);

  sim::Pieces piecesOf(const Tensor& tensor) const;
  /// Of the variable with this label.
  const std::string& nameOf(sim::Label label) const { return names_.at(label); }

 private:
  uint64_t graph_;
  std::vector<sim::Pieces> variables_;
  std::map<sim::Label, std::string> names_;
};

}  // namespace poprt::ipu::detail
