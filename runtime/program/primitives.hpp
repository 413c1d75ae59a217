// The primitives that every ONNX operator is lowered to.
//
// Each describes itself once: a name, its attributes (`describe`, which serves the text form and the archive alike) and
// its shape rule (`infer`, which also refuses whatever its kernel could not run). Each has one result, and nothing in
// it is implicit: padding and axes are spelled out. So a part of a primitive's loops is the same primitive on smaller
// operands, and one kernel serves a whole tensor, a share of it, and constant folding.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "poprt/plugin.hpp"
#include "runtime/program/classical.hpp"
#include "runtime/program/control.hpp"
#include "runtime/program/expression.hpp"
#include "runtime/program/generation.hpp"
#include "runtime/program/quantized.hpp"
#include "runtime/program/strings.hpp"
#include "runtime/program/tensor_type.hpp"
#include "runtime/program/view.hpp"
#include "runtime/program/window.hpp"

namespace poprt::program {

/// Evaluates an expression over operands that broadcast against each other.
struct Elementwise {
  static constexpr std::string_view kName = "elementwise";
  Expression expression;

  void describe(auto& attribute) { attribute("expression", expression); }
  TensorType infer(OperandTypes operands) const;
};

/// Gives the same bytes another shape. It takes no step and no memory in a program.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Sizes shape;

  void describe(auto& attribute) { attribute("shape", shape); }
  TensorType infer(OperandTypes operands) const;
};

/// Gives the same bits another element type of the same size.
struct Reinterpret {
  static constexpr std::string_view kName = "reinterpret";
  DataType element = DataType::F32;

  void describe(auto& attribute) { attribute("element", element); }
  TensorType infer(OperandTypes operands) const;
};

/// (condition, ifTrue, ifFalse), with one bool for the whole. What only the other operand needs is not computed.
struct Choose {
  static constexpr std::string_view kName = "choose";
  int64_t branch = 0;  // Numbers the condition, alike for the CPU and for the tiles.

  void describe(auto& attribute) { attribute("branch", branch); }
  TensorType infer(OperandTypes operands) const;
};

/// Reads its operand through a strided view.
struct Copy {
  static constexpr std::string_view kName = "copy";
  View view;

  void describe(auto& attribute) {
    attribute("shape", view.shape);
    attribute("strides", view.strides);
    attribute("offset", view.offset);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (example): a small tensor of sizes, such as another tensor's shape. It has the type of its operand, which is not
/// read.
struct SizeValues {
  static constexpr std::string_view kName = "size_values";
  Sizes values;

  void describe(auto& attribute) { attribute("values", values); }
  TensorType infer(OperandTypes operands) const;
};

struct Concat {
  static constexpr std::string_view kName = "concat";
  int64_t axis = 0;

  void describe(auto& attribute) { attribute("axis", axis); }
  TensorType infer(OperandTypes operands) const;
};

/// (data, filler): surrounds the data with a one-element filler.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Sizes before;
  Sizes after;

  void describe(auto& attribute) {
    attribute("before", before);
    attribute("after", after);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (data, indices): the indices' axes replace `axis`. A negative index counts from the end; one out of range fails.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int64_t axis = 0;
  // The data may be a part of the axis, with this many positions on either side. An index into those gives zeros.
  int64_t before = 0;
  int64_t after = 0;

  void describe(auto& attribute) {
    attribute("axis", axis);
    attribute("before", before);
    attribute("after", after);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (data [N, W], int64 indices [U], updates [U, W]): the data with those rows replaced or combined, in order.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  std::optional<Opcode> combine;
  int64_t before = 0;  // As in Gather. An update outside the part is dropped.
  int64_t after = 0;

  void describe(auto& attribute) {
    attribute("combine", combine);
    attribute("before", before);
    attribute("after", after);
  }
  TensorType infer(OperandTypes operands) const;
};

/// The positions of the `count` largest or smallest along the last axis, in order. Of equals the first comes first, and
/// NaN is larger than all else.
struct TopPositions {
  static constexpr std::string_view kName = "top_positions";
  Size count;
  bool largest = true;

  void describe(auto& attribute) {
    attribute("count", count);
    attribute("largest", largest);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (bool [N]) -> int64 [count]: where it is true, which must be that often.
struct TruePositions {
  static constexpr std::string_view kName = "true_positions";
  Size count;

  void describe(auto& attribute) { attribute("count", count); }
  TensorType infer(OperandTypes operands) const;
};

/// (rows [N, W]) -> int64 [N]: their positions in ascending order, by their first elements, then their second, and so
/// on. Ties and NaN are as in TopPositions.
struct SortedPositions {
  static constexpr std::string_view kName = "sorted_positions";

  void describe(auto& /*attribute*/) {}
  TensorType infer(OperandTypes operands) const;
};

/// Non-maximum suppression: (float32 boxes [B, N, 4], float32 scores [B, C, N], int64 most [], float32 overlap [],
/// optional float32 threshold []) -> int64 [B, C, N]. For each class, the boxes that it keeps, best first, and then
/// -1s. A box is two opposite corners.
struct KeptBoxes {
  static constexpr std::string_view kName = "kept_boxes";

  void describe(auto& /*attribute*/) {}
  TensorType infer(OperandTypes operands) const;
};

/// (matrices [..., N, N]) -> [...]
struct Determinant {
  static constexpr std::string_view kName = "determinant";

  void describe(auto& /*attribute*/) {}
  TensorType infer(OperandTypes operands) const;
};

/// (int64 key []) -> float32 [shape]: numbers that look random, and follow from the key and their positions alone.
struct Noise {
  static constexpr std::string_view kName = "noise";
  Sizes shape;
  bool normal = false;  // With a mean of 0 and a variance of 1. If not, they are uniform from 0 to below 1.

  void describe(auto& attribute) {
    attribute("shape", shape);
    attribute("normal", normal);
  }
  TensorType infer(OperandTypes operands) const;
};

/// kArgMax and kArgMin give the first position of the extreme.
enum class Reduction { kSum, kMean, kProduct, kMax, kMin, kArgMax, kArgMin };

/// Reduces `axisCount` neighbouring axes, from `axis` on, to size 1.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  Reduction reduction = Reduction::kSum;
  int64_t axis = 0;
  int64_t axisCount = 1;

  void describe(auto& attribute) {
    attribute("reduction", reduction);
    attribute("axis", axis);
    attribute("axis_count", axisCount);
  }
  TensorType infer(OperandTypes operands) const;
};

/// Each element becomes the sum, or the product, of itself and those before it along the axis.
struct CumulativeSum {
  static constexpr std::string_view kName = "cumulative_sum";
  int64_t axis = 0;
  bool multiplies = false;

  void describe(auto& attribute) {
    attribute("axis", axis);
    attribute("multiplies", multiplies);
  }
  TensorType infer(OperandTypes operands) const;
};

/// Along the last axis.
struct Softmax {
  static constexpr std::string_view kName = "softmax";

  bool stable = true;  // If not, a row's largest value is not subtracted first, and large values overflow.

  void describe(auto& attribute) { attribute("stable", stable); }
  TensorType infer(OperandTypes operands) const;
};

/// (data [..., N], scale [N], bias [N]): normalises along the last axis.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  float epsilon = 0;
  bool centres = true;  // If not, the mean is not subtracted, and it divides by the root mean square.

  void describe(auto& attribute) {
    attribute("epsilon", epsilon);
    attribute("centres", centres);
  }
  TensorType infer(OperandTypes operands) const;
};

/// What follows a product while it is still in cache: activation(clamp(scale * product + bias + residual, low, high)).
/// The bias has one value for each column, and the residual the result's shape. They follow the other operands.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  std::optional<Opcode> activation;
  bool roundToHalf = false;   // A float32 result holds only what float16 can.
  bool halfPartials = false;  // Sums are rounded to float16 after every 16 products, as the IPU's matrix unit does.

  float scale = 1;  // For kFloat8 weights alone. Their left operand may be kFloat8 too, and the result is then float16.

  bool clamps() const { return low != Epilogue().low || high != Epilogue().high; }
  std::size_t operandCount() const { return (bias ? 1 : 0) + (residual ? 1 : 0); }
  static bool isActivation(Opcode opcode);

  void describe(auto& attribute) {
    attribute("bias", bias);
    attribute("residual", residual);
    attribute("low", low);
    attribute("high", high);
    attribute("activation", activation);
    attribute("round_to_half", roundToHalf);
    attribute("half_partials", halfPartials);
    attribute("scale", scale);
  }
  bool operator==(const Epilogue&) const = default;
};

/// The packed layout of a [K, N] matrix is [ceil(N / 16), K, 16], with zeros past column N. A row of such a panel is
/// one cache line, and a whole number of vectors on every x86-64 CPU, so it is used in place everywhere.
/// A packed matrix may be float16 or kFloat8 in a float32 product.
constexpr int64_t kPanelWidth = 16;

/// A packed int8 matrix is [ceil(N / 16), ceil(K / 4), 16, 4].
constexpr int64_t kQuad = 4;

/// (left [..., M, K], right [..., K, N]) -> [..., M, N], with the leading axes broadcast. Only float32 and float16 have
/// an epilogue. uint8 by int8 gives int32.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  Epilogue epilogue;
  int64_t packedColumns = 0;  // If not 0, this is N, and the right operand is one packed matrix.

  void describe(auto& attribute) {
    epilogue.describe(attribute);
    attribute("packed_columns", packedColumns);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (input [batch, spatial..., C], weights [window..., C / groups, O]) -> [batch, spatial..., O].
struct Convolution {
  static constexpr std::string_view kName = "convolution";
  Window window;
  int64_t groups = 1;
  Epilogue epilogue;
  int64_t packedColumns = 0;  // If not 0, this is O / groups, and the weights are [groups, packed matrix...].

  /// Whether each channel is filtered alone, which takes a kernel of its own rather than a matrix product.
  bool isDepthwise(const TensorType& input, const TensorType& result) const {
    return packedColumns == 0 && groups > 1 && groups == input.dim(-1) && groups == result.dim(-1);
  }

  void describe(auto& attribute) {
    window.describe(attribute);
    attribute("groups", groups);
    epilogue.describe(attribute);
    attribute("packed_columns", packedColumns);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (input [batch, spatial..., C]): the largest or the mean of each window. Padding takes no part. The largest may be of
/// bytes.
struct Pool {
  static constexpr std::string_view kName = "pool";
  Reduction reduction = Reduction::kMax;
  Window window;

  void describe(auto& attribute) {
    attribute("reduction", reduction);
    window.describe(attribute);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (input [batch, spatial..., C]): which of each window's taps, in row-major order, has the first largest element, as
/// int32. NaN is larger than all else, and padding takes no part.
struct PoolPositions {
  static constexpr std::string_view kName = "pool_positions";
  Window window;

  void describe(auto& attribute) { window.describe(attribute); }
  TensorType infer(OperandTypes operands) const;
};

/// (pixels [rows, W, C], float32 boxes [R, 4], int64 images [R]) -> [R, bins..., C]: the mean of bilinear samples in
/// each bin of each box. The rows are those of all images, end to end. A box is left, top, right and bottom, in pixels.
struct RoiAlign {
  static constexpr std::string_view kName = "roi_align";
  static constexpr int64_t kMaxSamples = 1024;
  Size height;  // Of one image.
  Shape bins;
  int64_t samples = 0;      // Along each side of a bin. With 0, as many as it spans pixels.
  bool widensThin = false;  // A box is taken to be at least one pixel wide and high.
  int64_t before = 0;       // As in Gather, for the rows.
  int64_t after = 0;
  bool largest = false;  // Not the mean, but the largest term in it: one pixel times its weight in one sample.

  /// The samples in one bin, for estimates of cost. Where they depend on the box, it spans half of each side.
  int64_t typicalSamples(const TensorType& pixels) const;

  void describe(auto& attribute) {
    attribute("height", height);
    attribute("bins", bins);
    attribute("samples", samples);
    attribute("widens_thin", widensThin);
    attribute("before", before);
    attribute("after", after);
    attribute("largest", largest);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (images [N, H, W, C], int32 boxes [R, 5]) -> [R, bins..., C]: the largest pixel in each bin of each box, or 0 if it
/// has none. A box is its image's number, and then its first and its last pixel, each as x and y.
struct RoiPool {
  static constexpr std::string_view kName = "roi_pool";
  Shape bins;

  void describe(auto& attribute) { attribute("bins", bins); }
  TensorType infer(OperandTypes operands) const;
};

/// (signals [..., N, 2]): the discrete Fourier transform of each, with no scaling. The last axis has the real and the
/// imaginary part.
struct Fourier {
  static constexpr std::string_view kName = "fourier";
  static constexpr int64_t kMaxLength = int64_t{1} << 26;
  bool inverse = false;

  void describe(auto& attribute) { attribute("inverse", inverse); }
  TensorType infer(OperandTypes operands) const;
};

/// (query [B,S,H,D], key [B,T,H,D], value [B,T,H,E], optional mask, optional keep) -> [B,S,H,E].
/// For each batch row and head: softmax(scale * query * key^T + mask) * value. A score counts as 0 where `keep` is 0.
/// Both of those broadcast to [B,H,S,T], and may be float32 beside float16 operands.
struct Attention {
  static constexpr std::string_view kName = "attention";
  float scale = 1;
  bool nanToZero = false;  // A row of weights that comes out as NaN, as a wholly masked one does, becomes zeros.
  bool stable = true;      // As in Softmax.

  void describe(auto& attribute) {
    attribute("scale", scale);
    attribute("nan_to_zero", nanToZero);
    attribute("stable", stable);
  }
  TensorType infer(OperandTypes operands) const;
};

/// Attention within each request of a pack, whose tokens lie end to end:
/// (query [T,H,D], key [T,H,D], value [T,H,E], starts [M], lengths [M], places [T], optional mask and keep)
/// -> [T,H,E].
///
/// The tables are int32. They end where a request does not start at the end of the one before, and tokens past that
/// give no useful result. A token's place is its request times `longest`, plus its position. The masks broadcast to
/// [1,H,longest,longest], and are read by position.
struct PackedAttention {
  static constexpr std::string_view kName = "packed_attention";
  Attention each;
  int64_t longest = 0;

  void describe(auto& attribute) {
    each.describe(attribute);
    attribute("longest", longest);
  }
  TensorType infer(OperandTypes operands) const;
};

/// One direction of a recurrent layer, with G gates and S states:
/// (input [T,B,G*H], states [S,B,H], int32 lengths [B], parameters [P,H], weights [H,G*H]) -> [T+S,B,H].
/// The result is the first state after each step, and then all the last states. From its length on, a row keeps its
/// states and gives zeros.
///
/// A step multiplies the first state by the weights, and evaluates the cell for each of [B,H]. The cell's operands are
/// each gate of the input, each gate of that product, each state and each parameter.
struct Recurrence {
  static constexpr std::string_view kName = "recurrence";
  static constexpr int kMaxValues = 256;
  enum Operand : std::size_t { kInput, kStates, kLengths, kParameters, kWeights, kLastWeights };

  int64_t gates = 1;
  Expression cell;
  Shape states;  // Which of the cell's values each becomes.
  /// If not 0, the last gate multiplies this value of the cell instead, by weights [H,H] in an operand of their own.
  int64_t gated = 0;
  bool reverses = false;
  bool packed = false;       // The weights are packed matrices.
  bool roundsState = false;  // For the product, each step rounds the batch's first states to 256 levels of their range.

  int64_t leadingGates() const { return gated != 0 ? gates - 1 : gates; }
  std::vector<DataType> valueTypes(int64_t parameters) const;

  void describe(auto& attribute) {
    attribute("gates", gates);
    attribute("cell", cell);
    attribute("states", states);
    attribute("gated", gated);
    attribute("reverses", reverses);
    attribute("packed", packed);
    attribute("rounds_state", roundsState);
  }
  TensorType infer(OperandTypes operands) const;
};

/// An operator that a plug-in has registered.
struct Custom {
  static constexpr std::string_view kName = "custom";
  std::string name;  // "domain::type"
  plugin::Attributes attributes;

  void describe(auto& attribute) {
    attribute("name", name);
    attribute("attributes", attributes);
  }
  TensorType infer(OperandTypes operands) const;
};

using Primitive =
    std::variant<Elementwise, Reshape, Copy, Concat, Pad, Gather, Reduce, CumulativeSum, Softmax, LayerNorm, MatMul,
                 Convolution, Pool, Attention, PackedAttention, Reinterpret, Choose, Scatter, TopPositions, Custom,
                 PoolPositions, RoiAlign, Fourier, SizeValues, Recurrence, TruePositions, SortedPositions, KeptBoxes,
                 Determinant, Noise, RoiPool, ReadSizes, Carry, Enter, Leave, Merge, Append, NewKey, FindRows, Forest,
                 CoupleProbabilities, FindStrings, EqualStrings, MatchStrings, SplitStrings, SpellStrings, ParseStrings,
                 BlockMatMul, Rotate, ExtendCache, CachedAttention, QuantizedProduct>;

std::string_view nameOf(const Primitive& primitive);

/// Null unless the primitive is one of control.hpp.
const Control* controlOf(const Primitive& primitive);

/// Whether each element of the result is an element of an operand, wherever it came from.
bool movesOnly(const Primitive& primitive);

/// Whether its kernel takes float16, narrow and string operands as they are.
bool takesAnyType(const Primitive& primitive);

/// Null unless the primitive is a matmul or a convolution.
Epilogue* epilogueOf(Primitive& primitive);
const Epilogue* epilogueOf(const Primitive& primitive);

/// Null unless the primitive is a convolution or a pool.
Window* windowOf(Primitive& primitive);
const Window* windowOf(const Primitive& primitive);

/// Whether it is a matmul or a convolution on packed weights.
bool isPacked(const Primitive& primitive);

/// The type of the result. Throws if the attributes and operands do not fit together. Where that depends on open sizes,
/// it assumes that they do: each request's own sizes are put through it again before they run.
TensorType infer(const Primitive& primitive, OperandTypes operands);

}  // namespace poprt::program
