#pragma once

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::ipu {

/// Pads a convolution's input channels with zeros to a whole number of the IPU's 64-bit words.
Graph padConvChannels(Graph graph);

}  // namespace poprt::compiler::ipu
