// A compiled model: a fixed list of steps over tensors whose places are all decided.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/program/primitives.hpp"

namespace poprt::program {

constexpr int64_t kArenaAlignment = 64;

struct Tensor {
  TensorType type;
  std::optional<std::string> constant;  // The tensor blob that holds it. If there is none, it lives in the arena.
  int64_t offset = 0;                   // In the arena.
};

/// A position in Program::tensors.
using TensorIndex = uint32_t;

struct Step {
  std::string name;  // Of the ONNX node that it came from.
  Primitive primitive;
  std::vector<TensorIndex> operands;
  TensorIndex result = 0;
};

struct TilePlan;

struct Program {
  int64_t arenaBytes = 0;
  std::vector<Tensor> tensors;
  std::vector<Step> steps;
  // In the order of the archive's input and output anchors.
  std::vector<TensorIndex> inputs;
  std::vector<TensorIndex> outputs;

  std::shared_ptr<const TilePlan> tilePlan;  // Null for the cpu target.

  std::vector<TensorType> operandTypes(const Step& step) const;
};

/// Throws unless every step can run without touching memory outside its tensors, or overwriting its own operands.
void verify(const Program& program);

std::string serialize(const Program& program);

/// Verifies both the bytes and the program that they hold.
Program deserialize(std::span<const std::byte> bytes);

}  // namespace poprt::program
