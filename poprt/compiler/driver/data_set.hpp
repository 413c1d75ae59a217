#pragma once

#include <map>
#include <string>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::driver {

using Tensors = std::map<std::string, BoundInput>;

/// Any number of samples, cut into the batches that a graph takes. For a tensor of shape [B, ...], the data may be:
///
///   [N, ...]      N samples. The first ones come again to fill the last batch.
///   [K, B, ...]   K whole batches, for a tensor whose first axis is not its batch.
///   [B, ...]      One batch. If it is an input, it serves with each batch of the others.
///
/// It points into the tensors that it is given.
class DataSet {
 public:
  DataSet(const Graph& graph, const Tensors& inputs, const Tensors& outputs = {});

  int64_t batchCount() const { return batchCount_; }
  Tensors inputsOf(int64_t batch) const { return cut(inputs_, batch); }
  Tensors outputsOf(int64_t batch) const { return cut(outputs_, batch); }

 private:
  struct Column {
    const BoundInput* data;
    popef::TensorInfo batchInfo;
    int64_t rows = 1;
    int64_t rowsInBatch = 1;
  };
  using Columns = std::map<std::string, Column>;

  static Column columnOf(const BoundInput& data, const TensorType& type);
  static Tensors cut(const Columns& columns, int64_t batch);

  Columns inputs_;
  Columns outputs_;
  int64_t batchCount_ = 1;
};

}  // namespace poprt::compiler::driver
