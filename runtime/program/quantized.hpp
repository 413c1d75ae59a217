// The product of quantised models, with what follows it up to the next one.
#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include "runtime/program/control.hpp"
#include "runtime/program/expression.hpp"
#include "runtime/program/window.hpp"

namespace poprt::program {

/// Clamps a value, after rounding it to an integer if `rounds`. Halves go to the even neighbour.
struct Levels {
  bool rounds = false;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool operator==(const Levels&) const = default;
};

/// A convolution or a matrix product of bytes by int8 weights, whose int32 sums are exact. The input is
/// [batch, spatial..., C], or [..., C] if the window has no axes. An int8 input counts as 128 more, and so as a uint8.
///
/// The weights are a matrix [window * C, columns], which may be packed. A depthwise product has a window of 3 by 3, and
/// weights [9, C]. The uint8 filler stands in the padding.
///
/// The sums start from int32 offsets. An int32 result is those sums. Any other is computed in float32:
///
///   x = first(sums * scales + bias)
///   x = second(x * weight + (residual - residualZero) * residualWeight + offset)      if it has a second stage
///   result = activation((x + shift) * factor)
///
/// That covers quantising a product, dequantising it, adding another tensor, and quantising again. The bias has one
/// value for each column. So have the offsets and the scales, unless there are `owners`: then either may be a table,
/// and an int32 operand after the bias says which of its rows each row of the result takes. The residual comes last,
/// and is float32 or bytes.
struct QuantizedProduct {
  static constexpr std::string_view kName = "quantized_product";
  enum Operand : std::size_t { kInput, kWeights, kFiller, kOffsets, kScales, kBias, kOwners };

  Window window;
  bool depthwise = false;
  bool packed = false;
  bool owners = false;
  bool residual = false;
  DataType element = DataType::S32;

  Levels first;
  bool hasSecond = false;
  float weight = 1;
  float residualZero = 0;
  float residualWeight = 1;
  float offset = 0;
  Levels second;
  float shift = 0;
  float factor = 1;
  std::optional<Opcode> activation;

  /// Whether a depthwise product may have this window.
  static bool filters(const Window& window) {
    return window.size == Shape{3, 3} && window.dilations == Shape{1, 1} && window.strides[1] <= 2;
  }

  /// How many products each sum has.
  int64_t depthOf(const TensorType& input) const { return product(window.size) * (depthwise ? 1 : input.dim(-1)); }

  void describe(auto& attribute) {
    window.describe(attribute);
    attribute("depthwise", depthwise);
    attribute("packed", packed);
    attribute("owners", owners);
    attribute("residual", residual);
    attribute("element", element);
    attribute("first_rounds", first.rounds);
    attribute("first_low", first.low);
    attribute("first_high", first.high);
    attribute("has_second", hasSecond);
    attribute("weight", weight);
    attribute("residual_zero", residualZero);
    attribute("residual_weight", residualWeight);
    attribute("offset", offset);
    attribute("second_rounds", second.rounds);
    attribute("second_low", second.low);
    attribute("second_high", second.high);
    attribute("shift", shift);
    attribute("factor", factor);
    attribute("activation", activation);
  }
  TensorType infer(OperandTypes operands) const;
};

}  // namespace poprt::program
