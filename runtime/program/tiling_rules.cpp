#include <algorithm>
#include <array>

#include "runtime/program/custom_operators.hpp"
#include "runtime/program/tiling.hpp"

namespace poprt::program {
namespace {

using Ranges = std::span<const Range>;
using Part = TilingRule::Part;
using enum Loop::Role;
constexpr int kWhole = Access::kWhole;

/// A dense tensor of this shape, whose axes follow these loops.
Region dense(const Shape& shape, const std::vector<int>& loops) {
  Region region;
  const Shape strides = stridesOf(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    region.axes.push_back({loops[axis], shape[axis], strides[axis]});
  return region;
}

Region whole(const TensorType& type) { return dense(type.shape, std::vector(type.shape.size(), kWhole)); }

/// Axis i follows loop i, unless it is broadcast.
Region broadcastOver(const Shape& shape, const std::vector<Loop>& loops) {
  std::vector<int> followed;
  followed.reserve(shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    followed.push_back(shape[axis] == loops[axis].extent ? axis : kWhole);
  return dense(shape, followed);
}

/// One loop for each axis of the result, and parts that are the primitive itself.
TilingRule overResult(const Shape& shape, const Primitive& primitive, std::size_t operandCount) {
  TilingRule rule;
  for (const int64_t size : shape) rule.loops.push_back({size});
  rule.result = broadcastOver(shape, rule.loops);
  rule.part = [part = Part{primitive, operandCount}](const TilingRule&, Ranges) { return part; };
  return rule;
}

Shape withRank(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

Shape aroundAxes(const TensorType& type, int64_t axis, int64_t count = 1) {
  return {type.countBefore(axis), product(Dimensions(type.shape).subspan(axis, count)), type.countFrom(axis + count)};
}

TilingRule overElements(const Primitive& primitive, OperandTypes operands, const TensorType& result) {
  // Neighbouring axes along which the same operands are broadcast make one loop.
  Shape extents;
  std::vector<Shape> shapes(operands.size());
  std::vector<bool> previous;
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    if (result.dim(axis) == 1) continue;
    std::vector<bool> varies;
    for (const TensorType& operand : operands) varies.push_back(withRank(operand.shape, result.rank())[axis] != 1);
    if (std::exchange(previous, varies) != varies) {
      extents.push_back(1);
      for (Shape& shape : shapes) shape.push_back(1);
    }
    extents.back() *= result.dim(axis);
    for (std::size_t index = 0; index < shapes.size(); ++index)
      shapes[index].back() *= varies[index] ? result.dim(axis) : 1;
  }
  extents = withRank(extents, std::max<std::size_t>(extents.size(), 1));
  TilingRule rule = overResult(extents, primitive, operands.size());
  for (const Shape& shape : shapes) rule.operands.push_back(broadcastOver(withRank(shape, extents.size()), rule.loops));
  rule.isPointwise = extents.size() == 1;
  return rule;
}

TilingRule ruleOf(const Elementwise& elementwise, OperandTypes operands, const TensorType& result) {
  return overElements(elementwise, operands, result);
}

TilingRule ruleOf(const Reinterpret& reinterpret, OperandTypes operands, const TensorType& result) {
  return overElements(reinterpret, operands, result);
}

TilingRule ruleOf(const Choose& choose, OperandTypes operands, const TensorType& result) {
  return overElements(choose, std::array{TensorType{DataType::BOOL}, operands[1], operands[2]}, result);
}

// Fetching the region does the work, and leaves the tile nothing to do.
TilingRule ruleOf(const Copy& copy, OperandTypes /*operands*/, const TensorType& /*result*/) {
  const View view = copy.view.coalesced();
  TilingRule rule = overResult(view.shape, copy, 1);
  Region& source = rule.operands.emplace_back(rule.result.axes, view.offset.number());
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) source.axes[axis].stride = view.strides[axis];
  rule.part = [](const TilingRule& self, Ranges ranges) { return Part{Reshape{self.result.shape(ranges)}, 1}; };
  return rule;
}

TilingRule ruleOf(const Reshape& reshape, OperandTypes operands, const TensorType& result) {
  return ruleOf(Copy{View::whole(reshape.shape)}, operands, result);
}

TilingRule ruleOf(const Concat& concat, OperandTypes operands, const TensorType& result) {
  TilingRule rule = overResult(aroundAxes(result, concat.axis), Concat{1}, operands.size());
  for (int64_t start = 0; const TensorType& operand : operands) {
    rule.operands.emplace_back(dense(aroundAxes(operand, concat.axis), {0, 1, 2})).axes[1].shift = -start;
    start += operand.dim(concat.axis);
  }
  return rule;
}

TilingRule ruleOf(const Pad& pad, OperandTypes operands, const TensorType& result) {
  TilingRule rule = overResult(result.shape, pad, 2);
  const Shape loops = identityPermutation(result.rank());
  rule.operands = {dense(operands[0].shape, {loops.begin(), loops.end()}), whole(operands[1])};
  for (int64_t axis = 0; axis < result.rank(); ++axis) rule.operands[0].axes[axis].shift = -pad.before[axis];
  rule.part = [](const TilingRule& self, Ranges ranges) {
    Pad local;
    for (const Access& axis : self.operands[0].axes) {
      local.before.push_back(axis.cut(ranges).before);
      local.after.push_back(axis.cut(ranges).after);
    }
    return Part{local, 2};
  };
  return rule;
}

// No index is known ahead, so every part of the table is searched for every index. Split::looksUp is the other way.
TilingRule ruleOf(const Gather& gather, OperandTypes operands, const TensorType& /*result*/) {
  const Shape table = aroundAxes(operands[0], gather.axis);
  const int64_t lookups = operands[1].count();
  return {.loops = {{table[0]}, {table[1], kDepth}, {lookups}, {table[2]}},
          .operands = {dense(table, {0, 1, 3}), dense({lookups}, {2})},
          .result = dense({table[0], lookups, table[2]}, {0, 2, 3}),
          .part = [gather, size = table[1]](const TilingRule&, Ranges ranges) {
            return Part{Gather{1, gather.before + ranges[1].begin, gather.after + size - ranges[1].end}, 2};
          }};
}

// Any update may concern any part, so each part sees them all.
TilingRule ruleOf(const Scatter& scatter, OperandTypes operands, const TensorType& result) {
  TilingRule rule = overResult(result.shape, scatter, 3);
  rule.operands = {rule.result, whole(operands[1]), dense(operands[2].shape, {kWhole, 1})};
  rule.placedLoop = 0;
  rule.part = [scatter, size = result.dim(0)](const TilingRule&, Ranges ranges) {
    return Part{Scatter{scatter.combine, scatter.before + ranges[0].begin, scatter.after + size - ranges[0].end}, 3};
  };
  return rule;
}

TilingRule ruleOf(const Reduce& reduce, OperandTypes operands, const TensorType& result) {
  const Shape shape = aroundAxes(operands[0], reduce.axis, reduce.axisCount);
  TilingRule rule = overResult({shape[0], shape[2]}, Reduce{reduce.reduction, 1}, 1);
  rule.result = dense({shape[0], 1, shape[2]}, {0, kWhole, 1});
  // Means and positions do not combine, and partial sums in float16 could overflow.
  const bool compares = reduce.reduction == Reduction::kMax || reduce.reduction == Reduction::kMin;
  const bool accumulates = reduce.reduction == Reduction::kSum || reduce.reduction == Reduction::kProduct;
  const bool splits = compares || (accumulates && result.element != DataType::F16);
  if (splits) rule.loops.push_back({shape[1], kDepth});
  rule.operands = {dense(shape, {0, splits ? 2 : kWhole, 1})};
  rule.combine = reduce.reduction;
  return rule;
}

TilingRule ruleOf(const CumulativeSum& sum, OperandTypes /*operands*/, const TensorType& result) {
  const Shape shape = aroundAxes(result, sum.axis);
  TilingRule rule = overResult({shape[0], shape[2]}, CumulativeSum{1, sum.multiplies}, 1);
  rule.result = dense(shape, {0, kWhole, 1});
  rule.operands = {rule.result};
  return rule;
}

TilingRule overRows(const Primitive& primitive, OperandTypes operands, const TensorType& result) {
  const int64_t rows = result.countBefore(result.rank() - 1);
  TilingRule rule = overResult({rows}, primitive, operands.size());
  rule.result = dense({rows, result.dim(-1)}, {0, kWhole});
  rule.operands = {dense({rows, operands[0].dim(-1)}, {0, kWhole})};
  for (const TensorType& operand : operands.subspan(1)) rule.operands.push_back(whole(operand));
  return rule;
}

TilingRule ruleOf(const Softmax& softmax, OperandTypes operands, const TensorType& result) {
  return overRows(softmax, operands, result);
}

TilingRule ruleOf(const TopPositions& top, OperandTypes operands, const TensorType& result) {
  return overRows(top, operands, result);
}

TilingRule ruleOf(const LayerNorm& norm, OperandTypes operands, const TensorType& result) {
  return overRows(norm, operands, result);
}

void expectOnlyBias(const Epilogue& epilogue, int64_t packedColumns) {
  if (packedColumns != 0 ||
      epilogue != Epilogue{.bias = epilogue.bias, .halfPartials = epilogue.halfPartials, .scale = epilogue.scale}) {
    fail("a product on tiles takes plain weights, and no more of an epilogue than a bias");
  }
}

/// The bias goes to the first of the partial sums alone.
template <typename Product>
Part productPart(Product product, Range depth) {
  product.epilogue.bias = product.epilogue.bias && depth.begin == 0;
  return {product, 2 + product.epilogue.operandCount()};
}

TilingRule ruleOf(const MatMul& matMul, OperandTypes operands, const TensorType& result) {
  expectOnlyBias(matMul.epilogue, matMul.packedColumns);
  const int64_t depth = operands[0].dim(-1);
  const int64_t columns = result.dim(-1);
  Shape left = withRank(operands[0].shape, result.rank());
  Shape right = withRank(operands[1].shape, result.rank());
  Shape shape = result.shape;
  if (operands[1].count() == depth * columns) {  // One matrix on the right: all else is rows.
    shape = {result.count() / columns, columns};
    left = {shape[0], depth};
    right = {depth, columns};
  }

  TilingRule rule = overResult(shape, matMul, 0);
  const int column = static_cast<int>(shape.size()) - 1;
  const int inner = column + 1;
  rule.loops[column - 1].role = kRow;
  rule.loops[column].role = kColumn;
  rule.operands = {broadcastOver(left, rule.loops), broadcastOver(right, rule.loops)};
  rule.operands[0].axes[column].loop = rule.operands[1].axes[column - 1].loop = inner;
  if (matMul.epilogue.bias) rule.operands.push_back(dense({columns}, {column}));
  rule.loops.push_back({depth, kDepth});
  rule.combine = Reduction::kSum;
  rule.part = [matMul](const TilingRule&, Ranges ranges) { return productPart(matMul, ranges.back()); };
  return rule;
}

/// Makes the spatial axes of an input region, which are 1, 2 and so on, reach as far as the window does.
void addHalo(Region& input, const Window& window) {
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    Access& access = input.axes[axis + 1];
    if (window.size[axis] == 1 && window.padBefore[axis] == 0 && window.padAfter[axis] == 0) {
      // What the stride skips is never fetched.
      access.extent = (access.extent - 1) / window.strides[axis] + 1;
      access.stride *= window.strides[axis];
    } else {
      access.scale = window.strides[axis];
      access.shift = -window.padBefore[axis];
      access.span = window.extent(axis);
    }
  }
}

/// A part pads only where its halo leaves the input.
Window windowFor(Window window, const Region& input, Ranges ranges) {
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const Access& access = input.axes[axis + 1];
    window.strides[axis] = access.scale;
    window.padBefore.set(axis, access.cut(ranges).before);
    window.padAfter.set(axis, access.cut(ranges).after);
  }
  return window;
}

TilingRule ruleOf(const Convolution& convolution, OperandTypes operands, const TensorType& result) {
  expectOnlyBias(convolution.epilogue, convolution.packedColumns);
  const int64_t groups = convolution.groups;
  const int64_t depth = operands[0].dim(-1) / groups;
  const int64_t columns = result.dim(-1) / groups;
  const int group = static_cast<int>(result.rank()) - 1;
  const int column = group + 1;
  const int inner = group + 2;

  // The last axis of a tensor is two here: the groups, and the channels of each.
  const auto grouped = [&](Shape shape, std::vector<int> loops, int channels) {
    shape.back() /= groups;
    shape.insert(shape.end() - 1, groups);
    loops.insert(loops.end(), {group, channels});
    Region region = dense(shape, loops);
    region.axes.back().joinsPrevious = true;
    return region;
  };
  TilingRule rule{.combine = Reduction::kSum};
  std::vector<int> pixels;
  for (int axis = 0; axis < group; ++axis) {
    rule.loops.push_back({result.dim(axis), kRow});
    pixels.push_back(axis);
  }
  rule.loops.insert(rule.loops.end(), {{groups}, {columns, kColumn}, {depth, kDepth}});
  std::vector<int> taps(convolution.window.rank(), kWhole);
  taps.push_back(inner);
  rule.operands = {grouped(operands[0].shape, pixels, inner), grouped(operands[1].shape, taps, column)};
  addHalo(rule.operands[0], convolution.window);
  if (convolution.epilogue.bias) rule.operands.push_back(grouped(operands[2].shape, {}, column));
  rule.result = grouped(result.shape, pixels, column);
  rule.part = [convolution, group](const TilingRule& self, Ranges ranges) {
    return productPart(Convolution{windowFor(convolution.window, self.operands[0], ranges), ranges[group].size(),
                                   convolution.epilogue},
                       ranges.back());
  };
  return rule;
}

template <typename Pooling>
TilingRule overWindows(const Pooling& pool, OperandTypes operands, const TensorType& result) {
  TilingRule rule = overResult(result.shape, pool, 1);
  const Shape loops = identityPermutation(result.rank());
  addHalo(rule.operands.emplace_back(dense(operands[0].shape, {loops.begin(), loops.end()})), pool.window);
  rule.part = [pool](const TilingRule& self, Ranges ranges) {
    Pooling local = pool;
    local.window = windowFor(pool.window, self.operands[0], ranges);
    return Part{local, 1};
  };
  return rule;
}

TilingRule ruleOf(const Pool& pool, OperandTypes operands, const TensorType& result) {
  return overWindows(pool, operands, result);
}

TilingRule ruleOf(const PoolPositions& pool, OperandTypes operands, const TensorType& result) {
  return overWindows(pool, operands, result);
}

// A box may lie anywhere, so each part of the rows adds its share to every box.
TilingRule ruleOf(const RoiAlign& align, OperandTypes operands, const TensorType& result) {
  const int64_t rows = operands[0].dim(0);
  return {.loops = {{result.dim(0)}, {result.dim(3)}, {rows, kDepth}},
          .operands = {dense(operands[0].shape, {2, kWhole, 1}), dense(operands[1].shape, {0, kWhole}),
                       dense(operands[2].shape, {0})},
          .result = dense(result.shape, {0, kWhole, kWhole, 1}),
          .part =
              [align, rows](const TilingRule&, Ranges ranges) {
                RoiAlign local = align;
                local.before += ranges[2].begin;
                local.after += rows - ranges[2].end;
                return Part{local, 3};
              },
          .combine = align.largest ? Reduction::kMax : Reduction::kSum};
}

TilingRule ruleOf(const Fourier& fourier, OperandTypes /*operands*/, const TensorType& result) {
  const int64_t signals = result.countBefore(result.rank() - 2);
  TilingRule rule = overResult({signals}, fourier, 1);
  rule.result = dense({signals, result.dim(-2), 2}, {0, kWhole, kWhole});
  rule.operands = {rule.result};
  return rule;
}

TilingRule ruleOf(const Custom& custom, OperandTypes operands, const TensorType& result) {
  TilingRule rule{.result = whole(result)};
  for (const TensorType& operand : operands) rule.operands.push_back(whole(operand));

  const plugin::Operator& definition = definitionOf(custom);
  std::vector<plugin::Cut> cuts;
  if (definition.tilingRule)
    cuts = callPlugin(custom.name, [&] { return definition.tilingRule(infosOf(operands), custom.attributes); });
  for (const auto& [outputAxis, inputAxes] : cuts) {
    const auto follow = [&](Region& region, int64_t axis) {
      if (axis < 0 || axis >= std::ssize(region.axes) || region.axes[axis].loop != kWhole ||
          region.axes[axis].extent != result.dim(outputAxis)) {
        fail("the tiling rule of {} cuts axis {}, which is missing, is cut twice, or is not as long as the output's",
             custom.name, axis);
      }
      region.axes[axis].loop = static_cast<int>(rule.loops.size());
    };
    if (inputAxes.size() != operands.size()) fail("the tiling rule of {} needs an axis for each input", custom.name);
    follow(rule.result, outputAxis);
    for (std::size_t input = 0; input < operands.size(); ++input) {
      if (inputAxes[input] != plugin::Cut::kWhole) follow(rule.operands[input], inputAxes[input]);
    }
    rule.loops.push_back({result.dim(outputAxis)});
  }

  rule.part = [custom, types = std::vector(operands.begin(), operands.end())](const TilingRule& self, Ranges ranges) {
    std::vector<TensorType> parts = types;
    for (std::size_t input = 0; input < parts.size(); ++input) parts[input].shape = self.operands[input].shape(ranges);
    if (infer(custom, parts).shape != self.result.shape(ranges))
      fail("the tiling rule of {} does not agree with its shape rule", custom.name);
    return Part{custom, parts.size()};
  };
  return rule;
}

template <typename OnlyForCpu>
TilingRule ruleOf(const OnlyForCpu& /*primitive*/, OperandTypes /*operands*/, const TensorType& /*result*/) {
  fail("the tiles have no code for a step of kind '{}', so it needs the cpu target", OnlyForCpu::kName);
}

TilingRule ruleOf(const Attention& /*attention*/, OperandTypes /*operands*/, const TensorType& /*result*/) {
  fail("attention has no tiling rule of its own");
}

TilingRule ruleOf(const PackedAttention& packed, OperandTypes operands, const TensorType& result) {
  return ruleOf(packed.each, operands, result);
}

}  // namespace

TilingRule tilingOf(const Primitive& primitive, OperandTypes operands) {
  const TensorType result = infer(primitive, operands);
  return std::visit([&](const auto& chosen) { return ruleOf(chosen, operands, result); }, primitive);
}

}  // namespace poprt::program
