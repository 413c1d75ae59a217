// The attention of the decoders that ONNX Runtime's tools write: rotary positions, and grouped heads on a cache.
#include <cmath>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// int64 [B, S] for tokens [B, S, ...], from the position of each row's first.
Value consecutivePositions(Builder& graph, Value firsts, const TensorType& tokens) {
  const Value column = graph.reshape(firsts, {graph.typeOf(firsts).elements(), 1});
  return graph.broadcast(graph.apply(kAdd, {column, graph.ramp(2, 1, tokens.size(1))}), tokens.shape.part(0, 2));
}

Results rotaryEmbedding(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  node.refuseInputsBut({0, 1, 2, 3});
  if (node.number("scale", 1) != 1 || node.flag("is_packed_batching"))
    fail("scale and is_packed_batching are not supported");
  const TensorType& type = node.inputType();
  if ((type.rank() != 3 && type.rank() != 4) || node.inputType(2).rank() != 2)
    fail("cannot rotate {} by {}", toString(type), toString(node.inputType(2)));
  const int64_t heads = node.integer("num_heads", 0);
  const int64_t named = node.integer("rotary_embedding_dim", 0);
  const int64_t rotated = named > 0 ? named : 2 * node.inputType(2).dim(1);
  const int64_t depth = type.rank() == 4 ? type.dim(3) : heads > 0 ? type.dim(2) / heads : rotated;
  if (depth == 0 || rotated > 2 * node.inputType(2).dim(1)) fail("its tables do not suit heads of {}", depth);
  const auto byHeads = [&] {
    if (type.rank() == 4) return graph.transpose(node.input(), {0, 2, 1, 3});
    return graph.reshape(node.input(), {type.size(0), type.size(1), type.dim(2) / depth, depth});
  };
  const Value x = byHeads();
  const Value given = graph.cast(node.input(1), DataType::S64);
  const Value positions = node.inputType(1).rank() == 2
                              ? graph.broadcast(given, graph.shapeOf(x).part(0, 2))
                              : consecutivePositions(graph, graph.reshape(given, {}), graph.typeOf(x));
  const auto table = [&](std::size_t input) { return graph.slice(node.input(input), 1, 0, rotated / 2); };
  const Value result = graph.emit(Rotate{node.flag("interleaved")}, {x, positions, table(2), table(3)});
  return type.rank() == 4 ? graph.transpose(result, {0, 2, 1, 3}) : graph.reshape(result, type.shape);
}

class GroupedAttention {
 public:
  enum Input : std::size_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastTokens,
    kTotalLength,
    kCosines,
    kSines,
    kPositions
  };

  explicit GroupedAttention(OnnxNode& node)
      : node_(node),
        graph_(node.graph),
        heads_(node.required<int64_t>("num_heads")),
        keyHeads_(node.required<int64_t>("kv_num_heads")) {
    node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
    if (node.inputType().rank() != 3)
      fail("the query must be [batch, tokens, width], not {}", toString(node.inputType()));
    checkShape(Shape{heads_, keyHeads_});
    const int64_t headsInQuery = isPacked() ? heads_ + 2 * keyHeads_ : heads_;
    if (heads_ * keyHeads_ == 0 || node.inputType().dim(2) % headsInQuery != 0)
      fail("{} does not split into heads", toString(node.inputType()));
    depth_ = node.inputType().dim(2) / headsInQuery;
  }

  Results lower() {
    const Size total = node_.sizes(kTotalLength).at(0);
    graph_.requireAtMost(tokens(), total, "has more new tokens than its total length");
    const Value starts = startsOf(total);
    const Value query = rotated(headsOf(kQuery, 0, heads_), starts);
    const Value keys = extended(kPastKey, rotated(headsOf(kKey, heads_, keyHeads_), starts), starts, total);
    const Value values = extended(kPastValue, headsOf(kValue, heads_ + keyHeads_, keyHeads_), starts, total);
    const float scale = node_.number("scale", 0);
    const CachedAttention attention{.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(depth_)),
                                    .softcap = node_.number("softcap", 0),
                                    .window = std::max<int64_t>(node_.integer("local_window_size", -1), 0)};
    const Value result = graph_.emit(attention, {query, keys, values, starts});
    return std::vector{graph_.reshape(result, {batch(), tokens(), heads_ * depth_}), keys, values};
  }

 private:
  bool isPacked() const { return !node_.optionalInput(kKey); }
  Size batch() const { return node_.inputType().size(0); }
  Size tokens() const { return node_.inputType().size(1); }

  /// int64 [B]: how many tokens of each row's past count. A first prompt has none, and may be padded at its end.
  Value startsOf(const Size& total) {
    const Value lengths =
        graph_.apply(kAdd, graph_.cast(graph_.reshape(node_.input(kLastTokens), {batch()}), DataType::S64), 1);
    const Value hasPast = graph_.size(minOf(maxOf(total - tokens(), 0), 1));
    return graph_.apply(kMultiply, {graph_.apply(kSubtract, {lengths, graph_.size(tokens())}), hasPast});
  }

  /// [B, S, count, D]. If the inputs are packed, they are those from `first` on.
  Value headsOf(Input input, int64_t first, int64_t count) {
    const Value flat = isPacked() ? graph_.slice(node_.input(), 2, first * depth_, count * depth_) : node_.input(input);
    return graph_.reshape(flat, {batch(), tokens(), count, depth_});
  }

  Value rotated(Value x, Value starts) {
    if (!rotates_) return x;
    if (!positions_) {
      const Sizes perToken = {batch(), tokens()};
      positions_ = node_.optionalInput(kPositions) ? graph_.broadcast(node_.input(kPositions), perToken)
                                                   : consecutivePositions(graph_, starts, graph_.typeOf(x));
    }
    return graph_.emit(rotation_, {x, *positions_, node_.input(kCosines), node_.input(kSines)});
  }

  /// A past with room to spare keeps its length.
  Value extended(Input input, Value fresh, Value starts, const Size& total) {
    const Value past =
        node_.optionalInput(input).value_or(graph_.filled({DataType::F32, {batch(), keyHeads_, 0, depth_}}, 0));
    if (graph_.typeOf(past).rank() != 4)
      fail("a past must be [batch, heads, tokens, depth], not {}", toString(graph_.typeOf(past)));
    return graph_.emit(ExtendCache{maxOf(total, graph_.typeOf(past).size(2))}, {past, fresh, starts});
  }

  OnnxNode& node_;
  Builder& graph_;
  int64_t heads_;
  int64_t keyHeads_;
  int64_t depth_ = 0;
  bool rotates_ = node_.flag("do_rotary");
  Rotate rotation_{node_.flag("rotary_interleaved")};
  std::optional<Value> positions_;
};

Results groupQueryAttention(OnnxNode& node) {
  node.graph.setKeepsFloat32(true);
  if (node.integer("smooth_softmax", 0) > 0 || node.flag("qk_output"))
    fail("smooth_softmax and qk_output are not supported");
  return GroupedAttention(node).lower();
}

}  // namespace

LoweringTable decoderAttentionOperators() {
  return {
      {"com.microsoft::GroupQueryAttention", groupQueryAttention, kRoundsOnce},
      {"com.microsoft::RotaryEmbedding", rotaryEmbedding, kRoundsOnce},
  };
}

}  // namespace poprt::compiler::onnx
