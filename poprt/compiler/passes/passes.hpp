// The graph rewrites, one to a file. driver/pipeline.cpp has their order.
#pragma once

#include "poprt/compiler/ir/interpreter.hpp"

namespace poprt::compiler::passes {

/// Turns a Gather whose constant indices are evenly spaced into a view.
Graph simplifyGathers(Graph graph);

/// Finds softmax(Q K^T * scale + mask) V, wherever the scaling is applied.
Graph fuseAttention(Graph graph);

/// Moves transpositions towards the outputs, where those around each convolution, pool and attention cancel.
Graph sinkTransposes(Graph graph);

/// Finds a layer norm that is spelled out in means, and takes a following scale and bias into it.
Graph fuseLayerNorm(Graph graph);

/// Finds x * (1 + erf(x / sqrt(2))) / 2.
Graph fuseGelu(Graph graph);

/// Takes scales (and so batch norms), biases, residuals and activations into the matmul or convolution before them.
Graph fuseEpilogues(Graph graph);

/// Merges elementwise nodes into one expression, so that their intermediate values never reach memory.
Graph fuseElementwise(Graph graph);

/// Stops each softmax, also within attention, from subtracting its row's largest value.
Graph destabilizeSoftmax(Graph graph);

/// For a model that was prepared for packs by hand: makes each AttentionMask a barrier that no value can cross.
Graph confineRequests(Graph graph);

/// Stores float32 values as float16, except what that cannot hold and the nodes that are marked. Inputs and outputs
/// keep their types.
Graph convertToHalf(Graph graph);

/// By the name of a product, the largest magnitude that its left operand may have. NaN and 0 keep it out of float8.
using InputRanges = std::map<std::string, double>;

/// Stands in InputRanges for each product that has no entry of its own.
constexpr const char* kOtherProducts = "*";

/// Widens the ranges to cover one run of a graph in float32, with room to spare.
void measureInputRanges(const Graph& graph, const InputValues& inputs, InputRanges& ranges);

struct Float8Settings {
  bool activations = true;  // Or weights alone.
  std::vector<std::string> skippedNodes;
  InputRanges ranges;
};

/// Gives float8 operands to the float16 products that have constant weights. Throws if one has no range, and the
/// graph proves none.
Graph convertToFloat8(const Graph& source, const Float8Settings& settings);

}  // namespace poprt::compiler::passes
