// What is behind the pointers of the public classes.
#pragma once

#include <map>
#include <variant>

#include "poprt/ipu/graph.hpp"
#include "poprt/ipu/program.hpp"
#include "runtime/simulator/tile_program.hpp"

namespace poprt::ipu::detail {

using simulator::Range;
using simulator::TensorType;

struct TensorState {
  /// Neighbouring elements of the variable.
  struct Run {
    Range elements;
    int64_t before;  // How many elements of the tensor come before them.
  };

  uint64_t graph;
  std::size_t variable;
  std::string name;  // The variable's, in quotes.
  TensorType type;
  std::vector<Run> runs;
  bool repeats = false;

  void append(Range elements);
  /// Throws unless the host or a vertex may see its elements as this type.
  void expectType(Type seenAs) const;
  void expectValues(const Values& values) const;
  void expectWritable() const;
};

/// Throws if two of the tensors share an element.
void expectApart(const std::vector<const TensorState*>& tensors, std::string_view what);

struct Variable {
  static constexpr simulator::TileId kUnmapped = -1;

  Tensor whole;
  std::map<int64_t, simulator::TileId> tiles = {{0, kUnmapped}};  // From each of these elements on, up to the next.
};

struct VertexDefinition {
  simulator::TileId tile;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::function<void(const Vertex&)> body;
  int64_t cycles;
};

struct VertexState {
  const VertexDefinition& definition;
  const simulator::NativeVertex::Operands& inputs;
  simulator::NativeVertex::Operands& outputs;
};

struct ComputeSetDefinition {
  std::string name;
  std::vector<VertexDefinition> vertices;
};

struct GraphState {
  Target target;
  uint64_t id;
  std::vector<Variable> variables;
  std::vector<std::pair<Tensor, Values>> initialValues;
  std::vector<ComputeSetDefinition> computeSets;
  int64_t lookups = 0;
};

struct ProgramState {
  struct Loop {
    int64_t count = 1;
    std::vector<program::Program> body;
  };
  struct Copy {
    Tensor source;
    Tensor destination;
  };
  struct Print {
    std::string title;
    Tensor tensor;
  };
  struct Lookup {
    int64_t id;
    bool isSetup;
    Tensor data;
    Tensor tileSelector;
    Tensor elementSelector;
    Tensor result;
  };

  std::variant<Loop, Copy, ComputeSet, Print, Lookup> action;
  int depth = 1;
};

struct Access {
  static const TensorState& of(const Tensor& tensor);
  /// Also checks that the tensor belongs to the graph with this id.
  static const TensorState& of(const Tensor& tensor, uint64_t graph);
  static GraphState& of(const Graph& graph);
  static const ProgramState& of(const program::Program& program);
  static ComputeSetDefinition& of(const ComputeSet& computeSet, GraphState& graph);

  static Tensor make(TensorState state);
  static program::Program make(ProgramState state) { return program::Program(std::move(state)); }
  static ComputeSet make(uint64_t graph, std::size_t index);
};

}  // namespace poprt::ipu::detail
