// Chooses the block sizes of a matrix product, result = left x right, where right is usually the weights.
//
// Each result is cut into a grid of rowBlocks by columnBlocks. One thread computes one block, and goes through the
// depth a slice of up to 384 at a time. Within that, the inner loop holds a register tile of the result, a few rows by
// up to 64 columns, in vector registers. Each thread starts on a contiguous range of the tasks.
//
// Cuts cost memory traffic: each row block reads all the weights again, and each column block all of the left matrix.
// So the grid starts as coarse as the L2 cache allows, and is refined only to keep the threads busy and their data
// local.
#include "runtime/cpu/kernels/product_tasks.hpp"

#include <algorithm>

#include "runtime/base/parallel.hpp"
#include "runtime/program/primitives.hpp"

namespace poprt::kernels {
namespace {

/// A task with fewer multiplications lasts only microseconds, and gains nothing from running on another core.
constexpr double kMinTaskMultiplies = 128 * 1024;

/// With this many tasks for each thread, one that is ahead can take over from one that is behind, and the last task to
/// finish holds the others up for only a small part of the product.
constexpr int64_t kTasksPerThread = 8;

}  // namespace

Range share(int64_t total, int64_t parts, int64_t index, int64_t unit) {
  const int64_t units = ceilDiv(total, unit);
  const auto cut = [&](int64_t part) {
    return std::min(total, (units / parts * part + std::min(part, units % parts)) * unit);
  };
  return {cut(index), cut(index + 1)};
}

ProductTasks::ProductTasks(int64_t matrices, int64_t rows, int64_t columns, int64_t depth)
    : matrices_(matrices),
      rows_(rows),
      columns_(columns),
      multiplies_(static_cast<double>(matrices * rows * columns) * static_cast<double>(depth)) {
  const int64_t threads = base::threadCount();
  rowBlocks_ = chooseRowBlocks(threads);
  columnBlocks_ = std::max(columnBlocksForCache(), columnBlocksForBalance(threads));
  evenOutAmong(threads);
}

/// As few as keep a block's slice of the left matrix in L2, where 144 rows by 384 floats take 216 KiB.
///
/// If one matrix has enough rows, the count is rounded up to a multiple of the threads. Each thread then gets the same
/// rows in every step of the model, and reads what it wrote itself in the step before. That is worth reading the
/// weights more often: they can be prefetched, while rows that another core has just written cannot.
int64_t ProductTasks::chooseRowBlocks(int64_t threads) const {
  constexpr int64_t kMinRowsPerThread = 32;
  const int64_t forCache = ceilDiv(rows_, kMaxBlockRows);
  const bool threadsKeepTheirRows =
      matrices_ == 1 && rows_ >= kMinRowsPerThread * threads && multiplies_ > kMinTaskMultiplies * threads;
  return threadsKeepTheirRows ? roundUp(forCache, threads) : forCache;
}

/// As few as keep a block of the result in L2, since each slice of the depth adds to it again. Its 192 KiB and the left
/// slice's 216 KiB together fit a cache of 512 KiB.
///
/// The weights are stored in panels of 16 columns, so no block can be narrower than that.
int64_t ProductTasks::columnBlocksForCache() const {
  constexpr int64_t kMaxBlockFloats = int64_t{192} * 1024 / sizeof(float);
  const int64_t blockRows = ceilDiv(rows_, rowBlocks_);
  const int64_t panels = ceilDiv(columns_, program::kPanelWidth);
  return std::min(panels, ceilDiv(blockRows * columns_, kMaxBlockFloats));
}

/// Enough for kTasksPerThread, if the product is large and the blocks stay wide enough to repay reading the left matrix
/// once more. Otherwise 0.
int64_t ProductTasks::columnBlocksForBalance(int64_t threads) const {
  constexpr double kMinMultiplies = 16 * kMinTaskMultiplies * kTasksPerThread;  // Tasks far above the smallest.
  constexpr int64_t kMinColumns = 2 * kWidestRegisterTile;
  if (threads == 1 || multiplies_ <= kMinMultiplies) return 0;
  return std::min(columns_ / kMinColumns, ceilDiv(kTasksPerThread * threads, matrices_ * rowBlocks_));
}

/// With few tasks, a remainder leaves threads idle: three tasks take two threads as long as four would. So this adds
/// cuts until the threads divide the count, or the tasks are so many that it does not matter, or they would be too
/// small.
///
/// It cuts the columns while a block is wider than the matrix is tall, because each weight is then still read by one
/// core alone. Otherwise it cuts the rows, and the columns again once the rows allow no more.
void ProductTasks::evenOutAmong(int64_t threads) {
  constexpr int64_t kMinBlockRows = 24;  // With fewer, a weight is used too few times to repay loading it.
  while (count() % threads != 0 && count() < kTasksPerThread * threads && multiplies_ > kMinTaskMultiplies * count()) {
    const bool canCutRows = rows_ / (rowBlocks_ + 1) >= kMinBlockRows;
    const bool canCutColumns = columnBlocks_ < columns_ / kWidestRegisterTile;
    const bool isWide = columns_ / columnBlocks_ > rows_;
    if (canCutColumns && (isWide || !canCutRows)) {
      ++columnBlocks_;
    } else if (canCutRows) {
      ++rowBlocks_;
    } else {
      break;
    }
  }
}

// Tasks count through the columns fastest, so that a thread's consecutive tasks share their rows.
ProductTasks::Task ProductTasks::operator[](int64_t index) const {
  // Whole register tiles are fastest. Cuts fall on them if that leaves the blocks equal, or if each block has two or
  // more, so that one more matters little. Otherwise they fall on panels.
  const int64_t oneTileEach = kWidestRegisterTile * columnBlocks_;
  const bool cutsOnTiles = columns_ % oneTileEach == 0 || columns_ >= 2 * oneTileEach;
  return {.matrix = index / (rowBlocks_ * columnBlocks_),
          .rows = share(rows_, rowBlocks_, index / columnBlocks_ % rowBlocks_),
          .columns = share(columns_, columnBlocks_, index % columnBlocks_,
                           cutsOnTiles ? kWidestRegisterTile : program::kPanelWidth)};
}

}  // namespace poprt::kernels
