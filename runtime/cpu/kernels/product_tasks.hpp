#pragma once

#include "runtime/program/tensor_type.hpp"

namespace poprt::kernels {

using program::Range;

/// Part `index` of `total` cut into `parts` nearly equal ones, with the cuts on multiples of `unit`.
Range share(int64_t total, int64_t parts, int64_t index, int64_t unit = 1);

/// A task goes through the depth in slices of up to 384. So its slice of the left matrix takes at most
/// 144 * 384 * 4 bytes = 216 KiB, which stays in the L2 cache.
constexpr int64_t kMaxBlockRows = 144;

/// The most columns that the inner loop holds in registers at once.
constexpr int64_t kWidestRegisterTile = 64;

/// Cuts the results of a batch of products, each [rows, depth] x [depth, columns], into blocks that suit the caches and
/// keep all threads busy. Each block is one task.
class ProductTasks {
 public:
  struct Task {
    int64_t matrix;
    Range rows;
    Range columns;
  };

  ProductTasks(int64_t matrices, int64_t rows, int64_t columns, int64_t depth);

  int64_t count() const { return matrices_ * rowBlocks_ * columnBlocks_; }
  Task operator[](int64_t index) const;

 private:
  int64_t chooseRowBlocks(int64_t threads) const;
  int64_t columnBlocksForCache() const;
  int64_t columnBlocksForBalance(int64_t threads) const;
  void evenOutAmong(int64_t threads);

  int64_t matrices_;
  int64_t rows_;
  int64_t columns_;
  double multiplies_;  // Of the whole batch.
  int64_t rowBlocks_ = 1;
  int64_t columnBlocks_ = 1;
};

}  // namespace poprt::kernels
