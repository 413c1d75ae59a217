// The packed graph while it is being built, and where each value of the model has gone in it. pack_graph.cpp has the
// overview, and the rule for each primitive.
//
// A parameter called `value` is one of the model for one request. What the functions return is in the packed graph.
#pragma once

#include "poprt/compiler/ir/unpacker.hpp"
#include "poprt/compiler/pack/two_lengths.hpp"

namespace poprt::compiler::pack {

Shape prepend(int64_t first, Shape rest);

[[noreturn]] void refuseMixing();

/// A value of the model as a matrix of the packed graph, with one row for each token or for each request.
struct PackedValue {
  Value rows;

  /// One request's elements are [outer, length, inner], and a row's are [outer, inner]. A reshape may hide the token
  /// axis, but never changes this. It is 0 if the value has no tokens.
  int64_t outer = 0;
};

/// The int32 inputs with which the runner describes a pack. For requests of 3 and 2 tokens, and a longest length of 8:
struct PackTables {
  Value owners;     // For each token, its request:                   0 0 0 1 1
  Value positions;  // For each token, its position in that request:  0 1 2 0 1
  Value starts;     // For each request, its first token:             0 3
  Value lengths;    // For each request:                              3 2
  Value places;     // Computed, owner * longest + position:          0 1 2 8 9
};

class PackBuilder : public Builder {
 public:
  PackBuilder(const TwoLengths& model, Packing& packing, Graph& result);

  const TwoLengths& model;
  const PackTables& tables() const { return tables_; }
  const std::string& maskName() const { return packing_.settings.maskName; }

  // Building, in this order.

  void addInput(Value value);
  void addTables();
  /// Whether an output needs the value, and it is neither an input nor known when compiling.
  bool needsPacking(Value value) const;
  void define(Value value, Value rows);
  /// For a value with the same elements as another, in the same order.
  void defineAsReshaped(Value value, Value operand) { packed_[indexOf(value)] = inAnyShape(operand); }
  void addOutput(const Output& output);

  // Facts about a value.

  /// The axis that counts its tokens, if it has one. Throws if it has several, or one that is joined with another axis.
  std::optional<int64_t> tokenAxis(Value value) const;
  /// Whether it has a row for each token or for each request.
  Extent extentOf(Value value) const { return tokenAxis(value) ? Extent::kTokens : Extent::kRequests; }
  /// Its shape with 1 in place of the length.
  Shape rowShape(Value value) const;
  /// Its elements for the longest request, if they are known when compiling.
  const std::optional<Constant>& knownValue(Value value) const { return known_[indexOf(value)]; }
  /// Whether it is a constant without a token axis, and so the same for every row. Weights are.
  bool isUniform(Value value) const { return knownValue(value) && model.tokenAxes(value)->empty(); }

  // A value as an operand, in the form that its user needs.

  /// In its own shape. Throws unless it is uniform.
  Value asUniform(Value value);
  /// As [tokens or requests, rowShape...]. A request's row is repeated for its tokens if need be.
  Value asRows(Value value, Extent extent);
  /// The same, but a uniform value has just one row, and is left to be broadcast.
  Value asBroadcastRows(Value value, Extent extent);
  /// With its rows in whatever shape they have. This works even where a reshape has hidden the token axis.
  PackedValue inAnyShape(Value value);
  /// As [requests, its shape for the longest request...]. The places past a request's end hold `padding` or, without
  /// that, repeat its last token.
  Value asPaddedRequests(Value value, std::optional<double> padding);

  // Operations on values of the packed graph.

  Value reshapeRows(Value rows, const Shape& each) { return reshape(rows, prepend(typeOf(rows).dim(0), each)); }
  Value pickRows(Value rows, Value indices) { return emit(Gather{0}, {rows, indices}); }
  Unpacker unpacker() { return {*this, tables_.starts, tables_.lengths, model.length}; }

 private:
  Value addInputNode(const std::string& name, DataType element, Extent extent, const Shape& each);
  Value addTable(const std::string& name, Extent extent);
  Shape requestShape(Value value) const;
  PackedValue withRows(Value value, Value rows) const;

  Packing& packing_;
  Graph& result_;
  PackTables tables_{};
  // For each value of the model.
  std::vector<bool> needed_;
  std::vector<std::optional<Constant>> known_;
  std::vector<std::optional<PackedValue>> packed_;
};

}  // namespace poprt::compiler::pack
