// What an Engine runs. Programs are values: a copy is cheap, and never changes when the original does.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>

#include "poprt/ipu/graph.hpp"

namespace poprt::ipu {

namespace detail {
struct ProgramState;
}

namespace program {

/// Programs may be nested 256 deep.
class Program {
 public:
  /// Does nothing.
  Program();

 protected:
  friend struct detail::Access;
  explicit Program(detail::ProgramState state);

  std::shared_ptr<detail::ProgramState> state_;
};

class Sequence : public Program {
 public:
  Sequence() = default;
  Sequence(std::initializer_list<Program> programs);

  void add(const Program& program);
};

class Repeat : public Program {
 public:
  Repeat(unsigned count, const Program& body);
};

/// A sync and an exchange. The tensors need the same element type and number of elements, and may not overlap.
class Copy : public Program {
 public:
  Copy(const Tensor& source, const Tensor& destination);
};

/// A sync and the compute set's vertices.
class Execute : public Program {
 public:
  explicit Execute(const ComputeSet& computeSet);
};

/// Prints a line such as `title: [[1 2] [3 4]]` to the engine's stream. It counts no cycles.
class PrintTensor : public Program {
 public:
  explicit PrintTensor(const Tensor& tensor) : PrintTensor("", tensor) {}
  PrintTensor(const std::string& title, const Tensor& tensor);
};

}  // namespace program

}  // namespace poprt::ipu
