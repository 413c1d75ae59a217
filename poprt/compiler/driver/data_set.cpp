#include "poprt/compiler/driver/data_set.hpp"

#include <algorithm>

#include "runtime/base/integers.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::driver {

DataSet::DataSet(const Graph& graph, const Tensors& inputs, const Tensors& outputs) {
  std::optional<std::pair<std::string, Column>> first;  // Of those that are not one batch.
  const auto add = [&](Columns& columns, const std::string& name, const BoundInput& data, const TensorType& type) {
    const Column column = withContext([&] { return inQuotes(name); }, [&] { return columnOf(data, type); });
    columns.emplace(name, column);
    const bool isOneBatch = column.rows == column.rowsInBatch;
    if (isOneBatch && &columns == &inputs_) return;
    const int64_t batches = ceilDiv(column.rows, column.rowsInBatch);
    if (!first && &columns == &inputs_) {
      first.emplace(name, column);
      batchCount_ = batches;
    }
    if (batches != batchCount_ ||
        (first && column.rowsInBatch == first->second.rowsInBatch && column.rows != first->second.rows))
      fail("'{}' is {}, which is not as many samples as the inputs have", name, popef::toString(data.info));
  };
  for (const auto& [name, data] : inputs) {
    const auto input =
        std::ranges::find_if(graph.nodes, [&](const Node& node) { return node.isInput() && node.name == name; });
    if (input == graph.nodes.end()) fail("the model has no input '{}'", name);
    add(inputs_, name, data, input->type);
  }
  for (const auto& [name, data] : outputs) {
    const auto output = std::ranges::find(graph.outputs, name, &Output::name);
    if (output == graph.outputs.end()) fail("the model has no output '{}'", name);
    add(outputs_, name, data, graph[output->value].type);
  }
}

DataSet::Column DataSet::columnOf(const BoundInput& data, const TensorType& type) {
  const Shape& shape = data.info.shape();
  if (std::cmp_not_equal(data.data.size(), data.info.sizeInBytes()))
    fail("{} takes {} bytes, but its data has {}", popef::toString(data.info), data.info.sizeInBytes(),
         data.data.size());
  const bool isRawBatch = isNarrow(type.element) && data.info.sizeInBytes() == type.info().sizeInBytes();
  if (shape == type.shape || isRawBatch) return {&data, data.info};
  if (!isNarrow(type.element) && data.info.dataType() != type.element)
    fail("it is {}, but its data is {}", toString(type), popef::toString(data.info));
  const Dimensions each = Dimensions(shape).subspan(shape.empty() ? 0 : 1);
  const bool holdsBatches = std::ranges::equal(each, type.shape);
  const bool holdsSamples =
      type.rank() > 0 && type.dim(0) > 0 && std::ranges::equal(each, Dimensions(type.shape).subspan(1));
  if (shape.empty() || shape[0] == 0 || (!holdsBatches && !holdsSamples))
    fail("{} holds neither samples nor batches of {}", popef::toString(data.info), toString(type));
  return {&data, {data.info.dataType(), type.shape}, shape[0], holdsBatches ? 1 : type.dim(0)};
}

Tensors DataSet::cut(const Columns& columns, int64_t batch) {
  Tensors tensors;
  for (const auto& [name, column] : columns) {
    BoundInput& tensor = tensors[name] = {column.batchInfo, ""};
    const std::size_t rowBytes = column.data->data.size() / column.rows;
    for (int64_t row = batch * column.rowsInBatch; row < (batch + 1) * column.rowsInBatch; ++row)
      tensor.data.append(column.data->data, row % column.rows * rowBytes, rowBytes);
  }
  return tensors;
}

}  // namespace poprt::compiler::driver
