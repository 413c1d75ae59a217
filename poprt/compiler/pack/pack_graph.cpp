// Each value of one request becomes a value with one more axis in front, which counts the pack's tokens or requests:
//
//   one request             a pack
//   [1, 12, L, 64]    ->    [T, 1, 12, 1, 64]     Its own token axis is left with size 1.
//   [1, 768]          ->    [M, 1, 768]
//
// So a primitive that does not work along the token axis stays as it is, with its axes shifted by one. A constant with
// a token axis, such as a position embedding, is looked up by each token's position.
#include "poprt/compiler/pack/pack_graph.hpp"

#include <algorithm>

#include "poprt/compiler/ir/unpacker.hpp"
#include "poprt/compiler/pack/token_view.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler {
namespace {

using enum Opcode;

Shape prepend(int64_t first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

[[noreturn]] void refuseMixing() { fail("it mixes the tokens of a sequence"); }

class Packer {
 public:
  Packer(const TwoLengths& model, Packing& packing)
      : model_(model),
        source_(model.graph),
        packing_(packing),
        length_(model.length),
        tokenCount_(packing.settings.rows * length_),
        requestCount_(packing.settings.maxRequests),
        tables_(source_.nodes.size()),
        packed_(source_.nodes.size()) {}

  Graph pack() && {
    const std::vector<bool> needed = findTables();
    for (std::size_t index = 0; index < source_.nodes.size(); ++index) {
      if (source_.nodes[index].isInput()) withNode(static_cast<Value>(index), [&] { addInput(); });
    }
    owners_ = addTable("pack/owners", Extent::kTokens);
    positions_ = addTable("pack/positions", Extent::kTokens);
    starts_ = addTable("pack/starts", Extent::kRequests);
    lengths_ = addTable("pack/lengths", Extent::kRequests);
    graph_.setName("pack/places");
    places_ = graph_.apply(kAdd, {graph_.apply(kMultiply, owners_, length_), positions_});

    for (std::size_t index = 0; index < source_.nodes.size(); ++index) {
      if (needed[index] && !tables_[index] && !source_.nodes[index].isInput())
        withNode(static_cast<Value>(index), [&] { packNode(); });
    }
    for (const Output& output : source_.outputs) withNode(output.value, [&] { addOutput(output.name); });
    return removeDeadCode(std::move(result_));
  }

 private:
  /// One request's value is [outer, tokens, inner] if it has tokens, whatever its shape says.
  struct Packed {
    Value value;
    int64_t outer = 0;  // 0 if it has no tokens.
  };

  void withNode(Value value, const auto& action) {
    current_ = value;
    graph_.standIn(node());
    withContext([&] { return formatted("node '{}' cannot be packed", node().name); }, action);
  }

  const Node& node() const { return source_[current_]; }
  const TensorType& typeOf(Value value) const { return source_[value].type; }

  /// Works back from the outputs as far as the first tables, and returns which values that reaches.
  std::vector<bool> findTables() {
    std::vector<bool> needed(source_.nodes.size());
    for (const Output& output : source_.outputs) needed[indexOf(output.value)] = true;
    for (std::size_t index = needed.size(); index-- > 0;) {
      if (!needed[index]) continue;
      tables_[index] = model_.asTable(static_cast<Value>(index));
      if (tables_[index]) continue;
      for (const Value operand : source_.nodes[index].operands) needed[indexOf(operand)] = true;
    }
    return needed;
  }

  /// Throws unless the value has at most one, as an axis of its own.
  std::optional<int64_t> tokenAxis(Value value) const {
    const std::optional<Shape> axes = model_.tokenAxes(value);
    if (axes && axes->size() > 1) {
      fail("it relates each token to the others, and is not an attention that the compiler recognises");
    }
    const std::optional<Packed>& packed = packed_[indexOf(value)];
    const int64_t outer = axes && !axes->empty() ? typeOf(value).countBefore(axes->front()) : 0;
    if (!axes || (packed && packed->outer != outer))
      fail("it joins the token axis with another, or changes its length");
    return axes->empty() ? std::nullopt : std::optional(axes->front());
  }

  /// One token's or request's share of a value.
  Shape shareOf(Value value) const {
    Shape shape = typeOf(value).shape;
    if (const auto axis = tokenAxis(value)) shape[*axis] = 1;
    return shape;
  }

  Value reshapeRows(Value rows, const Shape& each) {
    return graph_.reshape(rows, prepend(graph_.typeOf(rows).dim(0), each));
  }
  Value lookUp(Value rows, Value indices) { return graph_.emit(Gather{0}, {rows, indices}); }
  Unpacker unpacker() { return {graph_, starts_, lengths_, length_}; }
  bool isFixed(Value value) const { return tables_[indexOf(value)] && model_.tokenAxes(value)->empty(); }

  /// For an operand that must be the same for every request.
  Value fixed(Value value) {
    if (!isFixed(value)) fail("its operand '{}' must be a constant", source_[value].name);
    return graph_.constant(*tables_[indexOf(value)]);
  }

  /// An operand as [1, its share...] if it is fixed, and otherwise with a row for each token or request.
  Value broadcastable(Value value, bool perToken) {
    const Shape share = shareOf(value);
    if (isFixed(value)) return graph_.reshape(fixed(value), prepend(1, share));
    if (const std::optional<Constant>& table = tables_[indexOf(value)]) {
      const int64_t axis = *tokenAxis(value);
      const Shape parts = {typeOf(value).countBefore(axis), length_, typeOf(value).countFrom(axis + 1)};
      return reshapeRows(
          lookUp(graph_.transpose(graph_.reshape(graph_.constant(*table), parts), {1, 0, 2}), positions_), share);
    }
    const Packed& packed = *packed_[indexOf(value)];
    return reshapeRows(perToken && packed.outer == 0 ? lookUp(packed.value, owners_) : packed.value, share);
  }

  /// The same with all the rows, even if it is fixed.
  Value rowsOf(Value value, bool perToken) {
    const Value rows = broadcastable(value, perToken);
    return isFixed(value) ? lookUp(rows, graph_.apply(kMultiply, perToken ? owners_ : starts_, 0)) : rows;
  }

  bool hasTokens() const { return tokenAxis(current_).has_value(); }

  /// Gives all operands the result's rank.
  std::vector<Value> alignedOperands(std::size_t count) {
    std::vector<Value> operands;
    for (const Value operand : std::span(node().operands).first(count)) {
      if (tokenAxis(operand) && !hasTokens()) refuseMixing();
      Shape share = shareOf(operand);
      share.insert(share.begin(), node().type.rank() - share.size(), 1);
      operands.push_back(reshapeRows(broadcastable(operand, hasTokens()), share));
    }
    return operands;
  }

  Value addInputNode(const std::string& name, DataType element, Extent extent, const Shape& each) {
    const TensorType type{element, prepend(extent == Extent::kTokens ? tokenCount_ : requestCount_, each)};
    checkType(type);
    return result_.add({.name = name, .definition = Input{extent}, .type = type});
  }

  Value addTable(const std::string& name, Extent extent) {
    if (packing_.inputShapes.contains(name)) fail("the model's input '{}' has a name that packing needs", name);
    return addInputNode(name, DataType::S32, extent, {});
  }

  Shape requestShape() const {
    Shape shape = node().type.shape;
    if (const auto axis = tokenAxis(current_)) shape[*axis] = -1;
    return shape;
  }

  void define(Value value) {
    const std::optional<int64_t> axis = tokenAxis(current_);
    packed_[indexOf(current_)] = {value, axis ? node().type.countBefore(*axis) : 0};
  }

  void addInput() {
    define(addInputNode(node().name, node().type.element, hasTokens() ? Extent::kTokens : Extent::kRequests,
                        shareOf(current_)));
    packing_.inputShapes[node().name] = requestShape();
  }

  void addOutput(const std::string& name) {
    result_.outputs.emplace_back(name, rowsOf(current_, hasTokens()));
    packing_.outputShapes[name] = requestShape();
  }

  void packNode() {
    if (node().primitive() == nullptr) fail("it is a constant that depends on the length of the sequence");
    if (node().as<Reshape>() != nullptr) {
      packed_[indexOf(current_)] = flat(node().operands[0]);
    } else {
      define(std::visit([&](const auto& primitive) { return packed(primitive); }, *node().primitive()));
    }
  }

  /// An operand whose shape does not matter.
  Packed flat(Value value) {
    if (packed_[indexOf(value)]) return *packed_[indexOf(value)];
    const std::optional<int64_t> axis = tokenAxis(value);
    return {rowsOf(value, axis.has_value()), axis ? typeOf(value).countBefore(*axis) : 0};
  }

  Value packed(const Elementwise& elementwise) {
    return graph_.emit(elementwise, alignedOperands(node().operands.size()));
  }

  Value packed(const Copy& /*copy*/) {
    auto [rows, outer] = flat(node().operands[0]);
    const int64_t each = graph_.typeOf(rows).countFrom(1);
    const auto part = viewOfEachToken(model_, current_, outer == 0 ? 0 : each / outer, tokenAxis(current_));
    if (!part) fail("it moves tokens, or picks one other than the first or the last");
    const bool perRequest = part->source != TokenView::Source::kOwnToken;
    if (outer != 0 && perRequest) {
      const bool last = part->source == TokenView::Source::kLastToken;
      rows = lookUp(rows, last ? graph_.apply(kAdd, {starts_, graph_.apply(kSubtract, lengths_, 1)}) : starts_);
    }
    rows = graph_.view(rows, {prepend(graph_.typeOf(rows).dim(0), part->view.shape), prepend(each, part->view.strides),
                              part->view.offset});
    return perRequest && hasTokens() ? lookUp(rows, owners_) : rows;
  }

  Value packed(const Concat& concat) {
    std::vector<Value> operands;
    for (const Value operand : node().operands) {
      if (tokenAxis(operand) == concat.axis) refuseMixing();
      operands.push_back(rowsOf(operand, hasTokens()));
    }
    return graph_.emit(Concat{concat.axis + 1}, operands);
  }

  Value packed(const Pad& pad) {
    return graph_.pad(rowsOf(node().operands[0], hasTokens()), prepend(0, pad.before), prepend(0, pad.after),
                      fixed(node().operands[1]));
  }

  Value packed(const Gather& gather) {
    const Value data = node().operands[0];
    const Value indices = node().operands[1];
    const bool perToken = hasTokens();
    const TensorType& type = typeOf(data);
    const Shape parts = {type.countBefore(gather.axis), type.dim(gather.axis), type.countFrom(gather.axis + 1)};
    if (isFixed(indices) && tokenAxis(data) != gather.axis) {
      return graph_.emit(Gather{gather.axis + 1}, {rowsOf(data, perToken), fixed(indices)});
    }

    Value picks = rowsOf(indices, perToken);
    picks = reshapeRows(picks, {graph_.typeOf(picks).countFrom(1)});
    Value table{};
    if (isFixed(data)) {
      table = graph_.transpose(graph_.reshape(fixed(data), parts), {1, 0, 2});
    } else if (tokenAxis(data) == gather.axis) {
      // An index is checked against its own request's length, so it can reach no other.
      const auto own = [&](Value column) {
        return graph_.cast(reshapeRows(perToken ? lookUp(column, owners_) : column, {1}), DataType::S64);
      };
      picks = graph_.apply(
          kAdd, {graph_.apply(kWrapIndex, {graph_.cast(picks, DataType::S64), own(lengths_)}), own(starts_)});
      table = reshapeRows(rowsOf(data, true), {parts[0], parts[2]});
    } else {
      fail("both its data and its indices depend on the request, and it does not pick tokens");
    }
    return reshapeRows(graph_.transpose(lookUp(table, picks), {0, 2, 1, 3}), shareOf(current_));
  }

  /// An operand with tokens as [M, its shape at the full length...].
  Value unpacked(Value value, std::optional<double> filler) {
    if (!tokenAxis(value)) refuseMixing();
    const int64_t axis = *tokenAxis(value);
    const Value rows =
        reshapeRows(rowsOf(value, true), {typeOf(value).countBefore(axis), typeOf(value).countFrom(axis + 1)});
    const Value whole = filler ? unpacker().unpack(rows, *filler) : unpacker().unpack(rows);
    return reshapeRows(graph_.transpose(whole, {0, 2, 1, 3}), typeOf(value).shape);
  }

  Value packed(Reduce reduce) {
    const Value x = node().operands[0];
    const bool alongTokens = tokenAxis(x) && !hasTokens();
    ++reduce.axis;
    if (!alongTokens) return graph_.emit(reduce, {rowsOf(x, hasTokens())});
    if (reduce.reduction == Reduction::kProduct) return graph_.emit(reduce, {unpacked(x, 1)});
    if (reduce.reduction == Reduction::kSum) return graph_.emit(reduce, {unpacked(x, 0)});
    if (reduce.reduction != Reduction::kMean) {
      const bool searches = reduce.reduction == Reduction::kArgMax || reduce.reduction == Reduction::kArgMin;
      if (searches && reduce.axisCount > 1) refuseMixing();
      return graph_.emit(reduce, {unpacked(x, std::nullopt)});  // Repeating a token changes no extreme.
    }
    const Value mean = graph_.emit(reduce, {graph_.widened(unpacked(x, 0))});
    const Value lengths = graph_.cast(reshapeRows(lengths_, Shape(node().type.rank(), 1)), graph_.typeOf(mean).element);
    return graph_.cast(graph_.apply(kDivide, {graph_.apply(kMultiply, mean, length_), lengths}), node().type.element);
  }

  Value packed(const CumulativeSum& sum) {
    const Value x = node().operands[0];
    const Value rows = rowsOf(x, hasTokens());
    if (tokenAxis(x) != sum.axis) return graph_.emit(CumulativeSum{sum.axis + 1, sum.multiplies}, {rows});
    const Unpacker requests = unpacker();
    return requests.repack(graph_.emit(CumulativeSum{1, sum.multiplies}, {requests.unpack(rows)}), places_);
  }

  Value alongLastAxis() {
    if (tokenAxis(current_) == node().type.rank() - 1) refuseMixing();
    std::vector<Value> operands = {rowsOf(node().operands[0], hasTokens())};
    for (const Value operand : std::span(node().operands).subspan(1)) operands.push_back(fixed(operand));
    return graph_.emit(*node().primitive(), operands);
  }
  Value packed(const Softmax& softmax) {
    const int64_t last = node().type.rank() - 1;
    if (tokenAxis(current_) != last) return alongLastAxis();
    const Value weights =
        graph_.emit(softmax, {unpacked(node().operands[0], -std::numeric_limits<double>::infinity())});
    const Value rows = graph_.transpose(reshapeRows(weights, {node().type.countBefore(last), length_}), {0, 2, 1});
    return unpacker().repack(rows, places_);
  }
  Value packed(const LayerNorm& /*norm*/) { return alongLastAxis(); }

  Value packed(const MatMul& matMul) {
    const std::vector<Value>& given = node().operands;
    std::vector<Value> operands;
    if (tokenAxis(given[0]) != typeOf(given[0]).rank() - 1) {
      operands = alignedOperands(2);
    } else {  // A weighted sum of the tokens.
      for (const Value operand : std::span(given).first(2)) {
        Shape shape = typeOf(operand).shape;
        shape.insert(shape.begin(), node().type.rank() - shape.size(), 1);
        operands.push_back(reshapeRows(unpacked(operand, 0), shape));
      }
    }
    if (isFixed(given[1])) operands[1] = fixed(given[1]);
    if (matMul.epilogue.bias) operands.push_back(fixed(given[2]));
    if (matMul.epilogue.residual) operands.push_back(rowsOf(given.back(), hasTokens()));
    return graph_.emit(matMul, operands);
  }

  Value packed(const Attention& attention) {
    std::vector<Value> operands;
    for (const Value operand : std::span(node().operands).first(3)) {
      const TensorType& type = typeOf(operand);
      if (tokenAxis(operand) != 1 || type.dim(0) != 1) fail("it is not the attention of one sequence to itself");
      operands.push_back(reshapeRows(rowsOf(operand, true), {type.dim(2), type.dim(3)}));
    }
    operands.insert(operands.end(), {starts_, lengths_, places_});
    if (node().operands.size() == 4) {
      const std::optional<Constant>& mask = tables_[indexOf(node().operands[3])];
      if (!mask) {
        fail(
            "its mask depends on more than positions and the padding mask; if the padding mask is not {}, name it with "
            "packMaskInput (pack_mask_input)",
            packing_.settings.maskName.empty() ? "missing" : inQuotes(packing_.settings.maskName));
      }
      if (std::ranges::any_of(mask->values<float>(), [](float x) { return x != 0; }))
        operands.push_back(graph_.constant(*mask));
    }
    return graph_.emit(PackedAttention{attention, length_}, operands);
  }

  Value packed(const auto& primitive) { fail("a {} may mix the tokens of a sequence", primitive.kName); }

  const TwoLengths& model_;
  const Graph& source_;
  Packing& packing_;
  int64_t length_;
  int64_t tokenCount_;
  int64_t requestCount_;
  std::vector<std::optional<Constant>> tables_;  // For each value of the source.
  std::vector<std::optional<Packed>> packed_;
  Value current_{};

  Graph result_{.name = source_.name};
  Builder graph_{result_};
  Value owners_{};
  Value positions_{};
  Value places_{};
  Value starts_{};
  Value lengths_{};
};

}  // namespace

Graph packGraph(const TwoLengths& model, Packing& packing) { return Packer(model, packing).pack(); }

}  // namespace poprt::compiler
