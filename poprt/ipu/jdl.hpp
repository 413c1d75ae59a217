// JIT Dynamic Lookup: fetches a slice from tiles that are chosen at run time.
#pragma once

#include "poprt/ipu/graph.hpp"
#include "poprt/ipu/program.hpp"

namespace poprt::ipu::JDL {

struct Programs {
  program::Program setup;     ///< Run it once, before `exchange`.
  program::Program exchange;  ///< Fills the result, as the selectors say when it runs.
};

/// The slice starts on the tile whose number is in `tileSelector`, at position `elementSelector` among the elements of
/// `data` that this tile holds. It has as many elements as `result`, and goes on in the order of `data`, wherever that
/// leads: to other tiles, to the receiver's own, or to other IPUs.
///
/// The selectors are one INT or UNSIGNED_INT each, and share a tile with all of `result`. If they point outside the
/// data, or `setup` has not run, `exchange` throws poprt::Error and leaves the result as it was.
Programs createPrograms(Graph& graph, const Tensor& data, const Tensor& tileSelector, const Tensor& elementSelector,
                        const Tensor& result);

}  // namespace poprt::ipu::JDL
