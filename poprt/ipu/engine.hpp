#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <ostream>
#include <vector>

#include "poprt/ipu/graph.hpp"
#include "poprt/ipu/program.hpp"

namespace poprt::ipu {

/// Simulated, and without host transfers.
struct Cycles {
  std::int64_t sync = 0;
  std::int64_t exchange = 0;
  std::int64_t compute = 0;

  std::int64_t total() const { return sync + exchange + compute; }
};

/// Runs programs on the tile machine. It has its own tiles and a snapshot of the graph, and serves one thread at a
/// time.
class Engine {
 public:
  /// Throws if an element has no tile, a tile overflows, or a vertex or a lookup is given tensors on the wrong tiles.
  Engine(const Graph& graph, const std::vector<program::Program>& programs);
  Engine(const Graph& graph, const program::Program& only) : Engine(graph, std::vector{only}) {}
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  /// Runs one of the programs, and returns its cycles. If it throws, memory is as the instructions before left it.
  Cycles run(unsigned program = 0);
  /// Of all runs that have reached their end.
  Cycles getCycles() const;

  /// T must be the tensor's element type.
  template <typename T>
  void writeTensor(const Tensor& tensor, const std::vector<T>& values) {
    write(tensor, detail::Values(values));
  }
  template <typename T>
  std::vector<T> readTensor(const Tensor& tensor) const {
    const std::vector<std::byte> bytes = read(tensor, equivalentDeviceType<T>());
    std::vector<T> values;
    for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(T)) {
      T value;
      std::memcpy(&value, &bytes[offset], sizeof(T));
      values.push_back(value);
    }
    return values;
  }

  /// Where PrintTensor goes instead of stderr. The stream must outlast the runs.
  void setPrintTensorStream(std::ostream& stream);

 private:
  void write(const Tensor& tensor, const detail::Values& values);
  std::vector<std::byte> read(const Tensor& tensor, Type type) const;

  struct State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace poprt::ipu
