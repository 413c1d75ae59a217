// The operators with which PopRT's users prepare a model for packing by hand.
#include "poprt/compiler/ir/unpacker.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// (ids [B,S], scores) -> [B,1,S,S], which is 0 where two tokens have the same id. Of the scores, PopRT uses the
/// layout.
Results attentionMask(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  if (type.rank() != 2) fail("the ids must be [rows, tokens], not {}", toString(type));
  const std::string element = node.text("dataType", "FLOAT");
  if (element != "FLOAT" && element != "FLOAT16") fail("dataType must be FLOAT or FLOAT16, not '{}'", element);
  const Value ids = graph.cast(node.input(), DataType::F32);
  const Value distance = graph.apply(kSubtract, {graph.reshape(ids, {type.dim(0), 1, type.dim(1), 1}),
                                                 graph.reshape(ids, {type.dim(0), 1, 1, type.dim(1)})});
  const Value mask = graph.apply(kMultiply, graph.apply(kTanh, {graph.apply(kAbs, {distance})}), -10000);
  return graph.cast(mask, element == "FLOAT" ? DataType::F32 : DataType::F16);
}

/// (x [B,S,...], the stride from each request to the next [M]) -> [M, longest, ...], with zeros past each stride.
Results unpack(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const int64_t requests = node.required<int64_t>("max_valid_num");
  const Shape longest = node.required<Shape>("segment_max_size");
  if (longest.size() != 1) fail("segment_max_size must be one size; several segments are not supported");
  if (type.rank() < 2 || requests < 1 || node.inputType(1).count() != requests || !isIndex(node.inputType(1).element)) {
    fail("cannot unpack {} into {} requests by {}", toString(type), requests, toString(node.inputType(1)));
  }
  if (longest[0] < 1 || longest[0] > type.countBefore(2))
    fail("segment_max_size must be from 1 to the size of the pack");

  const Value strides = graph.reshape(node.input(1), {requests});
  const Value starts = graph.apply(kSubtract, {graph.emit(CumulativeSum{0}, {strides}), strides});
  Shape tokens(type.shape.begin() + 1, type.shape.end());
  tokens[0] *= type.dim(0);
  // An unused slot has a stride of 0, and so reads the token before its start, or the last. The zeros replace it.
  return Unpacker(graph, starts, strides, longest[0]).unpack(graph.reshape(node.input(), tokens), 0);
}

}  // namespace

LoweringTable graphcoreOperators() { return {{kAttentionMask, attentionMask}, {kUnpack, unpack}}; }

}  // namespace poprt::compiler::onnx
