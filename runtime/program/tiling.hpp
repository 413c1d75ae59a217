// How each primitive can be cut up: its loops, and the part of each operand that a range of those loops touches.
//
// A matmul [M,K] x [K,N] has three loops. Its left operand has one axis that follows the first and one that follows the
// second, and so on. Give each loop a range, and the result is a smaller matmul on a region of each tensor.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/program/primitives.hpp"

namespace poprt::program {

struct Loop {
  /// Ranges of a kDepth loop give partial results, which must be combined. The other roles differ only in a product,
  /// where the rows share one matrix of weights and each value of an outer loop has its own.
  enum class Role { kOuter, kRow, kDepth, kColumn };

  int64_t extent;
  Role role = Role::kOuter;
};

/// One axis of a region of a flat tensor.
struct Access {
  static constexpr int kWhole = -1;

  int loop;  // The loop that it follows, or kWhole.
  int64_t extent;
  int64_t stride;

  // Position i of the loop touches `span` positions of the axis from `i * scale + shift`, as far as they exist.
  int64_t scale = 1;
  int64_t shift = 0;
  int64_t span = 1;

  bool joinsPrevious = false;  // The primitive sees this axis and the one before as one.

  int64_t reach(int64_t loopSize) const { return (loopSize - 1) * scale + span; }

  /// The positions that exist, and how many that do not lie before and after them.
  struct Cut {
    Range kept;
    int64_t before;
    int64_t after;
  };
  Cut cut(std::span<const Range> ranges) const;
};

struct Region {
  std::vector<Access> axes;
  int64_t offset = 0;

  View view(std::span<const Range> ranges) const;
  Shape shape(std::span<const Range> ranges) const;

  /// The most elements that ranges of these sizes can touch.
  int64_t mostElements(Dimensions sizes) const;

  bool follows(int loop) const;
};

struct TilingRule {
  std::vector<Loop> loops;
  std::vector<Region> operands;
  Region result;

  /// The primitive for some ranges. It takes the first `operandCount` operands' regions.
  struct Part {
    Primitive primitive;
    std::size_t operandCount;
  };
  std::function<Part(const TilingRule& rule, std::span<const Range> ranges)> part;

  /// How partial results combine. Nothing means that all but one of them are zero bits.
  std::optional<Reduction> combine;

  /// Whether the operands that follow the only loop are laid out as the result is.
  bool isPointwise = false;

  /// The loop along which parts of one size still differ by where they start, besides that of the depth.
  std::optional<int> placedLoop;

  /// There is at most one.
  std::optional<int> depthLoop() const;
};

/// Attention, and a product with more of an epilogue than a bias, have no rule: they are taken apart first.
TilingRule tilingOf(const Primitive& primitive, OperandTypes operands);

}  // namespace poprt::program
