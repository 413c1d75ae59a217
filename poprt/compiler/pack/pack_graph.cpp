// Turns a text model for one request into one for a pack: many requests of different lengths, whose tokens lie end to
// end with no padding between them.
//
// Each value gets one more axis in front, with a row for each of the pack's T tokens or, if the value has no token
// axis, for each of its M requests:
//
//   one request of L tokens      a pack
//   [1, 12, L, 64]          ->   [T, 1, 12, 1, 64]     Its own token axis stays, with size 1.
//   [1, 768]                ->   [M, 1, 768]
//
// Each primitive then falls under one of three cases:
//
// - It treats each token alone, as most do. It stays as it is, with its axes shifted by one.
// - It works along the token axis, as pooling and attention do. It must be kept within each request, either by padding
//   the requests into separate rows for that one step, or with the tables below.
// - It mixes tokens in a manner that has no rule here. It is refused, since one request could change another's answer.
//
// The runner describes each pack in tables: `starts` and `lengths` for each request, and `owners` for each token, which
// is the number of its request. `places` is where each token would be if all requests were padded to the longest
// length. A value is uniform if it is a constant with no token axis, as weights are. Which axis counts tokens is known
// from TwoLengths, the model as imported at two lengths.
//
// PackBuilder keeps track of the packed values and the tables. This file has the rule for each primitive.
#include "poprt/compiler/pack/pack_graph.hpp"

#include <algorithm>

#include "poprt/compiler/pack/pack_builder.hpp"
#include "poprt/compiler/pack/token_view.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::pack {
namespace {

using enum Opcode;

/// Visits the primitive of one node of the model, and returns the rows of its result in the packed graph.
class NodePacker {
 public:
  NodePacker(PackBuilder& pack, Value value)
      : pack_(pack), tables_(pack.tables()), value_(value), node_(pack.model.graph[value]) {}

  Value operator()(const Elementwise& elementwise) const {
    return pack_.emit(elementwise, broadcastOperands(node_.operands.size()));
  }

  /// A transposition, slice or broadcast. It may rearrange each token's own elements, or read the request's first or
  /// last token, as a classifier does.
  Value operator()(const Copy& /*copy*/) const {
    // One request's operand is [outer, length, inner], so a row has outer * inner elements.
    auto [rows, outer] = pack_.inAnyShape(node_.operands[0]);
    const bool operandHasTokens = outer != 0;
    const int64_t rowElements = pack_.typeOf(rows).countFrom(1);
    const std::optional<TokenView> perToken =
        viewOfEachToken(pack_.model, value_, operandHasTokens ? rowElements / outer : 0, pack_.tokenAxis(value_));
    if (!perToken) fail("it moves tokens, or picks one other than the first or the last");

    const bool onePerRequest = perToken->source != TokenView::Source::kOwnToken;
    if (operandHasTokens && onePerRequest) {
      rows = pack_.pickRows(rows, perToken->source == TokenView::Source::kLastToken ? lastTokens() : tables_.starts);
    }
    const View& view = perToken->view;
    rows = pack_.view(
        rows, {prepend(pack_.typeOf(rows).dim(0), view.shape), prepend(rowElements, view.strides), view.offset});
    // The view may broadcast the request's one row to all of its tokens.
    return onePerRequest && hasTokens() ? pack_.pickRows(rows, tables_.owners) : rows;
  }

  Value operator()(const Concat& concat) const {
    std::vector<Value> operands;
    for (const Value operand : node_.operands) {
      if (pack_.tokenAxis(operand) == concat.axis) refuseMixing();
      operands.push_back(rowsOf(operand));
    }
    return pack_.emit(Concat{concat.axis + 1}, operands);
  }

  /// Padding the token axis would change the length, which tokenAxis refuses.
  Value operator()(const Pad& pad) const {
    const Value filler = pack_.asUniform(node_.operands[1]);
    return pack_.pad(rowsOf(node_.operands[0]), prepend(0, pad.before), prepend(0, pad.after), filler);
  }

  Value operator()(const Gather& gather) const {
    const Value data = node_.operands[0];
    const Value indices = node_.operands[1];
    const bool picksTokens = pack_.tokenAxis(data) == gather.axis;
    if (pack_.isUniform(indices) && !picksTokens) {
      return pack_.emit(Gather{gather.axis + 1}, {rowsOf(data), pack_.asUniform(indices)});
    }

    // Otherwise each row has its own indices. They pick from one table, [entries, before, after], where `before` and
    // `after` are the data's axes on either side of the gathered one.
    const TensorType& type = typeOf(data);
    const int64_t before = type.countBefore(gather.axis);
    const int64_t after = type.countFrom(gather.axis + 1);
    Value picks = rowsOf(indices);
    picks = pack_.reshapeRows(picks, {pack_.typeOf(picks).countFrom(1)});
    Value table{};
    if (pack_.isUniform(data)) {  // An embedding.
      table = pack_.transpose(pack_.reshape(pack_.asUniform(data), {before, type.dim(gather.axis), after}), {1, 0, 2});
    } else if (picksTokens) {
      picks = positionsInPack(picks);
      table = pack_.reshapeRows(pack_.asRows(data, Extent::kTokens), {before, after});
    } else {
      fail("both its data and its indices depend on the request, and it does not pick tokens");
    }
    // [rows, indices, before, after] -> [rows, before, indices, after]
    return pack_.reshapeRows(pack_.transpose(pack_.pickRows(table, picks), {0, 2, 1, 3}), pack_.rowShape(value_));
  }

  /// Along the tokens, each request is padded to the longest length with a value that does not change the result.
  Value operator()(Reduce reduce) const {
    const Value x = node_.operands[0];
    ++reduce.axis;
    const bool reducesTokens = pack_.tokenAxis(x) && !hasTokens();
    if (!reducesTokens) return pack_.emit(reduce, {rowsOf(x)});
    switch (reduce.reduction) {
      case Reduction::kProduct: return pack_.emit(reduce, {pack_.asPaddedRequests(x, 1)});
      case Reduction::kSum: return pack_.emit(reduce, {pack_.asPaddedRequests(x, 0)});
      case Reduction::kMean: return meanOverTokens(reduce);
      case Reduction::kMax:
      case Reduction::kMin: return extremeOverTokens(reduce);
      default: break;
    }
    // A position that is counted over several axes would depend on the padded length.
    if (reduce.axisCount > 1) refuseMixing();
    return pack_.emit(reduce, {pack_.asPaddedRequests(x, std::nullopt)});  // Repeating a token changes no extreme.
  }

  /// Along the tokens, the sum restarts with each request. Padding comes after the tokens, and so changes none of them.
  Value operator()(const CumulativeSum& sum) const {
    const Value rows = rowsOf(node_.operands[0]);
    if (pack_.tokenAxis(node_.operands[0]) != sum.axis)
      return pack_.emit(CumulativeSum{sum.axis + 1, sum.multiplies}, {rows});
    const Unpacker requests = pack_.unpacker();
    return requests.repack(pack_.emit(CumulativeSum{1, sum.multiplies}, {requests.unpack(rows)}), tables_.places);
  }

  /// Along the tokens, each request is padded with minus infinity, which gets no weight.
  Value operator()(const Softmax& softmax) const {
    const int64_t lastAxis = node_.type.rank() - 1;
    if (pack_.tokenAxis(value_) != lastAxis) return withinEachRow();
    const Value padded = pack_.asPaddedRequests(node_.operands[0], -std::numeric_limits<double>::infinity());
    const Value weights =
        pack_.reshapeRows(pack_.emit(softmax, {padded}), {node_.type.countBefore(lastAxis), pack_.model.length});
    const Value tokensFirst = pack_.transpose(weights, {0, 2, 1});
    return pack_.unpacker().repack(tokensFirst, tables_.places);
  }

  Value operator()(const LayerNorm& /*norm*/) const { return withinEachRow(); }

  /// Its operands are the left and right matrices, and then any bias and residual.
  Value operator()(const MatMul& matMul) const {
    const std::vector<Value>& given = node_.operands;
    std::vector<Value> operands;
    const bool sumsOverTokens = pack_.tokenAxis(given[0]) == typeOf(given[0]).rank() - 1;
    if (sumsOverTokens) {  // As in weighted pooling. Padding with zeros adds nothing to the sum.
      for (const Value operand : std::span(given).first(2)) {
        operands.push_back(
            pack_.reshapeRows(pack_.asPaddedRequests(operand, 0), withResultRank(typeOf(operand).shape)));
      }
    } else {
      operands = broadcastOperands(2);
    }
    // Weights keep their own shape, so that all rows go through one large product.
    if (pack_.isUniform(given[1])) operands[1] = pack_.asUniform(given[1]);
    if (matMul.epilogue.bias) operands.push_back(pack_.asUniform(given[2]));
    if (matMul.epilogue.residual) operands.push_back(rowsOf(given.back()));
    return pack_.emit(matMul, operands);
  }

  /// Its operands are the query, key and value, each [1, length, heads, depth], and then any masks. PackedAttention
  /// reads the tables, and lets a token attend only to its own request.
  Value operator()(const Attention& attention) const {
    std::vector<Value> operands;
    for (const Value operand : std::span(node_.operands).first(3)) {
      const TensorType& type = typeOf(operand);
      if (pack_.tokenAxis(operand) != 1 || type.dim(0) != 1) fail("it is not the attention of one sequence to itself");
      operands.push_back(pack_.reshapeRows(pack_.asRows(operand, Extent::kTokens), {type.dim(2), type.dim(3)}));
    }
    operands.insert(operands.end(), {tables_.starts, tables_.lengths, tables_.places});
    // A packed request has no padding, so its padding mask is all ones and the attention's masks are known when
    // compiling. What is left of them, such as a causal mask or a bias, is read by position.
    std::vector<Constant> masks;
    for (const Value operand : std::span(node_.operands).subspan(3)) {
      if (!pack_.knownValue(operand)) {
        fail(
            "its mask depends on more than positions and the padding mask; if the padding mask is not {}, name it with "
            "packMaskInput (pack_mask_input)",
            pack_.maskName().empty() ? "missing" : inQuotes(pack_.maskName()));
      }
      masks.push_back(*pack_.knownValue(operand));
    }
    // Flags that keep every score do nothing, and nor does a mask that adds nothing.
    const auto isAll = [](const Constant& mask, float number) {
      return std::ranges::all_of(mask.values<float>(), [&](float x) { return x == number; });
    };
    if (masks.size() == 2 && isAll(masks[1], 1)) masks.pop_back();
    if (masks.size() == 1 && isAll(masks[0], 0)) masks.pop_back();
    for (const Constant& mask : masks) operands.push_back(pack_.constant(mask));
    return pack_.emit(PackedAttention{attention, pack_.model.length}, operands);
  }

  Value operator()(const auto& primitive) const { fail("a {} may mix the tokens of a sequence", primitive.kName); }

 private:
  const TensorType& typeOf(Value value) const { return pack_.model.graph[value].type; }
  bool hasTokens() const { return pack_.tokenAxis(value_).has_value(); }

  /// An operand with a row for each row of the node's result.
  Value rowsOf(Value operand) const { return pack_.asRows(operand, pack_.extentOf(value_)); }

  Shape withResultRank(Shape shape) const {
    shape.insert(shape.begin(), node_.type.rank() - shape.size(), 1);
    return shape;
  }

  /// The first `count` operands of a primitive that broadcasts. Broadcasting lines up the last axes, so each gets the
  /// result's rank, which keeps the new first axes in line too.
  std::vector<Value> broadcastOperands(std::size_t count) const {
    std::vector<Value> operands;
    for (const Value operand : std::span(node_.operands).first(count)) {
      if (pack_.tokenAxis(operand) && !hasTokens()) refuseMixing();
      const Shape each = withResultRank(pack_.rowShape(operand));
      operands.push_back(pack_.reshapeRows(pack_.asBroadcastRows(operand, pack_.extentOf(value_)), each));
    }
    return operands;
  }

  /// For a primitive that works along the last axis of its first operand, and whose other operands are parameters.
  Value withinEachRow() const {
    if (pack_.tokenAxis(value_) == node_.type.rank() - 1) refuseMixing();
    std::vector<Value> operands = {rowsOf(node_.operands[0])};
    for (const Value operand : std::span(node_.operands).subspan(1)) operands.push_back(pack_.asUniform(operand));
    return pack_.emit(*node_.primitive(), operands);
  }

  /// For each request, the row of its last token.
  Value lastTokens() const { return pack_.apply(kAdd, {tables_.starts, pack_.apply(kSubtract, tables_.lengths, 1)}); }

  /// Turns positions within a request, which may count from its end, into rows of the pack. Each is checked against its
  /// own request's length, and fails that request if it is out of range, so it can reach no other.
  Value positionsInPack(Value positions) const {
    const auto ofOwnRequest = [&](Value table) {
      return pack_.cast(pack_.reshapeRows(hasTokens() ? pack_.pickRows(table, tables_.owners) : table, {1}),
                        DataType::S64);
    };
    const Value checked =
        pack_.apply(kWrapIndex, {pack_.cast(positions, DataType::S64), ofOwnRequest(tables_.lengths)});
    return pack_.apply(kAdd, {checked, ofOwnRequest(tables_.starts)});
  }

  /// Each token's own extreme comes first, so that only those are padded. Repeating a token changes no extreme.
  Value extremeOverTokens(const Reduce& reduce) const {
    const Value ofTokens = pack_.emit(reduce, {pack_.asRows(node_.operands[0], Extent::kTokens)});
    const Value padded = pack_.unpacker().unpack(ofTokens);
    return pack_.reshapeRows(pack_.emit(Reduce{reduce.reduction, 1}, {padded}), pack_.rowShape(value_));
  }

  /// The mean of a request that is padded with zeros divides by the longest length. That is corrected to the request's
  /// own.
  Value meanOverTokens(const Reduce& reduce) const {
    const Value mean = pack_.emit(reduce, {pack_.widened(pack_.asPaddedRequests(node_.operands[0], 0))});
    const Value column = pack_.reshapeRows(tables_.lengths, Shape(node_.type.rank(), 1));
    const Value lengths = pack_.cast(column, pack_.typeOf(mean).element);
    return pack_.cast(pack_.apply(kDivide, {pack_.apply(kMultiply, mean, pack_.model.length), lengths}),
                      node_.type.element);
  }

  PackBuilder& pack_;
  const PackTables& tables_;
  Value value_;  // These two are of the model for one request.
  const Node& node_;
};

void packNode(PackBuilder& pack, Value value) {
  const Node& node = pack.model.graph[value];
  if (node.primitive() == nullptr) fail("it is a constant that depends on the length of the sequence");
  // A reshape moves nothing. Whoever uses it checks that its token axis is still one of its own.
  if (node.as<Reshape>() != nullptr) return pack.defineAsReshaped(value, node.operands[0]);
  pack.define(value, std::visit(NodePacker(pack, value), *node.primitive()));
}

}  // namespace

Graph packGraph(const TwoLengths& model, Packing& packing) {
  Graph result{.name = model.graph.name};
  PackBuilder pack(model, packing, result);
  // New nodes take the name of the one that they stand for, and so does an error.
  const auto onBehalfOf = [&](Value value, const auto& action) {
    pack.standIn(model.graph[value]);
    withContext([&] { return formatted("node '{}' cannot be packed", model.graph[value].name); }, action);
  };

  for (std::size_t index = 0; index < model.graph.nodes.size(); ++index) {
    const auto value = static_cast<Value>(index);
    if (model.graph[value].isInput()) onBehalfOf(value, [&] { pack.addInput(value); });
  }
  pack.addTables();
  for (std::size_t index = 0; index < model.graph.nodes.size(); ++index) {
    const auto value = static_cast<Value>(index);
    if (pack.needsPacking(value)) onBehalfOf(value, [&] { packNode(pack, value); });
  }
  for (const Output& output : model.graph.outputs) onBehalfOf(output.value, [&] { pack.addOutput(output); });
  return removeDeadCode(std::move(result));
}

}  // namespace poprt::compiler::pack
