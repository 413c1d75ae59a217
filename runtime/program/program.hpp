// A compiled model: a fixed list of steps over tensors, whose sizes may be open. The CPU's executor decides where the
// tensors lie, once it knows their sizes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/program/primitives.hpp"
#include "runtime/program/size_program.hpp"

namespace poprt::program {

constexpr int kMaxGuardDepth = 64;

/// What the first axis of a tensor in a pack counts. Only the start of such an axis is in use.
enum class Extent { kFixed, kTokens, kRequests };

/// A position in Program::tensors.
using TensorIndex = uint32_t;

struct Tensor {
  TensorType type;
  std::optional<std::string> constant;  // The tensor blob that holds it. If there is none, it lives in the arena.
  int64_t offset = 0;                   // In each tile's arena. Only a tile plan's program has it.
  Extent extent = Extent::kFixed;
  int64_t rowsEach = 0;                 // Of the first axis, for each token or request.
  std::optional<TensorIndex> reshapes;  // An earlier tensor whose bytes it is, so that no step computes it.

  /// A constant that no blob holds, and that one of Program::derivations computes.
  bool isDerived() const { return constant && constant->empty(); }
};

/// A condition under which steps run, within that of an earlier guard.
struct Guard {
  static constexpr int32_t kNone = -1;

  int32_t parent = kNone;
  TensorIndex condition = 0;
  bool runsIf = true;
  int64_t branch = 0;  // As in Choose.
};

struct Step {
  std::string name;  // Of the ONNX node that it came from.
  Primitive primitive;
  std::vector<TensorIndex> operands;
  TensorIndex result = 0;
  int32_t guard = Guard::kNone;
};

/// The positions in a program's lists at which one of several fused models starts.
struct ModelStart {
  int64_t step = 0;
  int64_t input = 0;
  int64_t output = 0;

  bool operator==(const ModelStart&) const = default;
};

/// One model's parts of those lists.
struct ModelRanges {
  Range steps;
  Range inputs;
  Range outputs;
  std::size_t index = 0;  // Among the models.
};

struct TilePlan;

struct Program {
  int64_t arenaBytes = 0;  // As Tensor::offset.
  std::vector<Tensor> tensors;
  std::vector<Step> steps;
  // In the order of the archive's input and output anchors.
  std::vector<TensorIndex> inputs;
  std::vector<TensorIndex> outputs;

  std::vector<ModelStart> laterModels;  // Each fused model after the first. They take turns in the arena.
  std::vector<Step> derivations;        // What follows from replaceable weights alone, and is computed on loading.

  std::vector<Guard> guards;

  std::shared_ptr<const TilePlan> tilePlan;  // Null for the cpu target.
  std::string whyNoTilePlan;                 // Empty unless the compiler chose that target itself.

  SizeProgram sizes;

  bool isOpen() const { return !sizes.instructions.empty(); }

  /// If so, it is also open, though its inputs and outputs may be fixed.
  bool hasControlSteps() const;

  /// The tensor in whose memory this one lives.
  TensorIndex ownerOf(TensorIndex tensor) const { return tensors[tensor].reshapes.value_or(tensor); }

  std::size_t modelCount() const { return laterModels.size() + 1; }
  ModelRanges model(std::size_t index) const;

  /// Whether a step runs. `valueOf(guard)` is that of a guard's condition, and is asked only within its parent.
  bool runs(const Step& step, const auto& valueOf) const { return holds(step.guard, valueOf); }
  bool holds(int32_t guard, const auto& valueOf) const {  // NOLINT(misc-no-recursion): to kMaxGuardDepth.
    return guard == Guard::kNone ||
           (holds(guards[guard].parent, valueOf) && valueOf(guards[guard]) == guards[guard].runsIf);
  }

  /// Adds another program of one model, and returns the index that its first tensor gets.
  TensorIndex append(Program other);

  std::vector<TensorType> operandTypes(const Step& step) const;
};

/// Throws unless each model's ranges lie in the lists, and the guards are sound.
void verifyStructure(const Program& program);

/// Throws unless each tensor is written once, before it is read, and each step's types fit together. With open sizes,
/// the second is left to each request.
void verify(const Program& program);

/// For example "for the inputs 'x' [2,3], 'y' [3]".
std::string describeInputs(std::span<const std::string> names, std::span<const Shape> shapes);

/// Throws unless the shapes are those of the program's inputs, given the registers that follow from them.
void checkInputShapes(const Program& program, std::span<const std::string> names, std::span<const Shape> shapes,
                      Dimensions registers);

std::string serialize(const Program& program);

/// Verifies both the bytes and the program that they hold.
Program deserialize(std::span<const std::byte> bytes);

}  // namespace poprt::program
