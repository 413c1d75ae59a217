// A model as it is for one request, imported at two lengths. Shapes are static, so a single graph cannot say which of
// its sizes and constants follow the length. The two together can: it is whatever differs between them.
#pragma once

#include <optional>

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::pack {

class TwoLengths {
 public:
  /// The second length, for a first of 3 or more. It is far from the first and of the other parity, so that a
  /// threshold or a halving shows.
  static int64_t shorterThan(int64_t length);

  /// `mask` names the input that is all ones for a request without padding, if there is one. Throws unless the graphs
  /// have the same nodes.
  TwoLengths(const Graph& full, const Graph& shorter, int64_t length, const std::string& mask);

  const Graph& graph;  // The one at the full length, whose values the functions below take.
  const int64_t length;
  const int64_t shortLength;

  const Node& twinOf(Value value) const { return shorter_[*twins_[indexOf(value)]]; }

  /// Nothing if an axis changes with the length without being it, as one of heads times tokens does.
  std::optional<Shape> tokenAxes(Value value) const;

  /// The value, if it follows from constants and the mask, and a shorter request's is always a prefix of it.
  std::optional<Constant> asConstant(Value value) const;

 private:
  void pairNodes();

  const Graph& shorter_;
  std::vector<std::optional<Value>> twins_;
  std::vector<std::optional<Constant>> known_;
  std::vector<std::optional<Constant>> knownOfShorter_;
};

/// Whether `part` is the start of `whole` along each axis.
bool isPrefixOf(const Constant& part, const Constant& whole);

}  // namespace poprt::compiler::pack
