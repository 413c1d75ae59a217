// The primitives that only classical models need: lookup tables, decision trees and support vector machines.
#pragma once

#include <bit>
#include <string_view>
#include <type_traits>

#include "runtime/program/control.hpp"

namespace poprt::program {

/// (int64 rows [..., W], int64 keys [K, W] in ascending order) -> int64 [...]: each row's position among them, or -1.
struct FindRows {
  static constexpr std::string_view kName = "find_rows";

  void describe(auto& /*attribute*/) {}
  TensorType infer(OperandTypes operands) const;
};

/// (features [N, F], nodes [M, 4], roots [trees], votes [V, 2]) -> float64 [N, targets]: what the trees' leaves vote
/// for each target. The features are float32 or float64, and the tables unsigned integers of the same width.
struct Forest {
  static constexpr std::string_view kName = "forest";

  template <typename T>
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  /// The floats in their order, as integers. NaN comes before or after all numbers.
  template <typename T>
  static Word<T> rankOf(T number) {
    constexpr Word<T> kSign = Word<T>{1} << (8 * sizeof(T) - 1);
    const auto bits = std::bit_cast<Word<T>>(number);
    return bits ^ ((bits & kSign) != 0 ? ~Word<T>{0} : kSign);
  }

  /// Every kind of test is this one, so that a walk needs no branch: from a node, it goes to node `next + 1` if the
  /// feature's rank is among the `count` from `first` on, and otherwise to node `next`.
  ///
  /// A leaf leads to itself, and its count is 0. It has `feature` votes, from `first` on. If the table of votes is
  /// empty, each leaf has one vote instead, for target 0, and `first` holds the bits of its weight.
  template <typename T>
  struct Node {
    Word<T> first;
    Word<T> count;
    Word<T> feature;
    Word<T> next;
  };

  template <typename T>
  struct Vote {
    Word<T> target;
    T weight;
  };

  int64_t targets = 1;
  int64_t depth = 0;  // The most tests on a way to a leaf.
  /// Votes are added, unless one of these is set. A target with no vote is then NaN.
  bool takesLeast = false;
  bool takesGreatest = false;

  void describe(auto& attribute) {
    attribute("targets", targets);
    attribute("depth", depth);
    attribute("takes_least", takesLeast);
    attribute("takes_greatest", takesGreatest);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (float32 [N, pairs]) -> [N, classes]: the probability of each class, from how likely it is to beat each later one.
/// This is the second method of Wu, Lin and Weng (2004), with LIBSVM's tolerance.
struct CoupleProbabilities {
  static constexpr std::string_view kName = "couple_probabilities";
  static constexpr int64_t kMaxClasses = 4096;
  int64_t classes = 2;

  void describe(auto& attribute) { attribute("classes", classes); }
  TensorType infer(OperandTypes operands) const;
};

}  // namespace poprt::program
