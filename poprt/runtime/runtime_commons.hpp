// What all runners share: views of tensor memory, descriptions of tensors, and the runner interface.
#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "popef/Types.hpp"
#include "poprt/error.hpp"
#include "poprt/runtime/statistics.hpp"

namespace poprt::runtime {

/// Writable memory that someone else owns.
struct TensorMemoryView {
  TensorMemoryView() = default;
  TensorMemoryView(void* data, uint64_t dataSizeBytes) : data(data), dataSizeBytes(dataSizeBytes) {}

  void* data = nullptr;
  uint64_t dataSizeBytes = 0;
};

/// Read-only memory that someone else owns.
struct ConstTensorMemoryView {
  ConstTensorMemoryView() = default;
  ConstTensorMemoryView(const TensorMemoryView& other) : data(other.data), dataSizeBytes(other.dataSizeBytes) {}
  ConstTensorMemoryView(const void* data, uint64_t dataSizeBytes) : data(data), dataSizeBytes(dataSizeBytes) {}

  const void* data = nullptr;
  uint64_t dataSizeBytes = 0;
};

/// Memory for one tensor, which starts as zeros. Copies share it.
struct TensorMemory {
  TensorMemory() = default;
  TensorMemory(int64_t dataSizeBytes);

  TensorMemoryView getView() { return {data.get(), dataSizeBytes}; }
  ConstTensorMemoryView getConstView() { return {data.get(), dataSizeBytes}; }
  ConstTensorMemoryView getView() const { return {data.get(), dataSizeBytes}; }

  uint64_t dataSizeBytes = 0;
  std::shared_ptr<void> data = nullptr;
};

/// Tensors by name. Each is dense, row-major and little-endian.
using InputMemoryView = std::unordered_map<std::string, ConstTensorMemoryView>;
using OutputMemoryView = std::unordered_map<std::string, TensorMemoryView>;
using OutputFutureMemoryView = std::unordered_map<std::string, std::shared_future<TensorMemoryView>>;

struct DataDesc {
  DataDesc(std::string name, int64_t sizeInBytes, std::vector<int64_t> shape, popef::DataType dataType,
           bool popefContainsTensorData = false)
      : name(std::move(name)),
        sizeInBytes(sizeInBytes),
        shape(std::move(shape)),
        dataType(dataType),
        popefContainsTensorData(popefContainsTensorData) {}

  std::string name;
  int64_t sizeInBytes;
  std::vector<int64_t> shape;
  popef::DataType dataType;
  bool popefContainsTensorData;  ///< Whether the archive holds a value for the tensor.

  /// Empty unless the tensor has open axes. Those are -1 in the shape, and so is sizeInBytes. This then has each axis's
  /// name, which is empty for a fixed one.
  std::vector<std::string> axisNames;
};

using InputDesc = DataDesc;
using OutputDesc = DataDesc;

enum class RunnerType { ModelRunner = 0, PackRunner, ModelFusionRunner };

class BaseRunner {
 public:
  BaseRunner() = default;
  virtual ~BaseRunner() = default;
  BaseRunner& operator=(const BaseRunner&) = delete;
  BaseRunner(BaseRunner&&) = default;
  virtual BaseRunner& operator=(BaseRunner&&) noexcept(false) = default;

  /// Runs a request, and returns when the outputs are written. The maps are never changed.
  virtual void execute(InputMemoryView& inputData, OutputMemoryView& outputData) = 0;

  /// Queues a request. The memory behind the views must live until the futures are ready; the maps need not.
  virtual OutputFutureMemoryView executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) = 0;

  /// The tensors that a request must name, in the model's order.
  virtual std::vector<InputDesc> getExecuteInputs() const = 0;
  virtual std::vector<OutputDesc> getExecuteOutputs() const = 0;

  virtual RunnerStatistics getStatistics() const { return {}; }
};

}  // namespace poprt::runtime
