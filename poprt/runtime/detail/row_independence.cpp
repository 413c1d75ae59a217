// Goes through the steps in order, and works out which row each element of each result depends on. It is cautious: a
// step that it has no rule for counts as mixing the rows.
#include "poprt/runtime/detail/row_independence.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/program/rows.hpp"

namespace poprt::runtime::detail {
namespace {

using program::Step;
using program::TensorType;

/// The element at flat position `i` of a tensor depends on no row but `first + i / stride % count`. A reshape changes
/// none of that. For rows 0 and 1 along the middle axis of a [2,2,3] tensor, the stride is 3:
///
///   0 0 0  1 1 1  0 0 0  1 1 1
struct RowPattern {
  int64_t first = 0;
  int64_t count = 1;
  int64_t stride = 1;  // Always 1 for a single row.

  bool operator==(const RowPattern&) const = default;
};

/// The one axis along which the row changes. It may be merged with others, as in [batch * tokens, hidden].
std::optional<int64_t> axisOfRows(const TensorType& type, RowPattern rows) {
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    if (rows.stride % type.countFrom(axis + 1) == 0 && type.countFrom(axis) % (rows.stride * rows.count) == 0)
      return axis;
  }
  return std::nullopt;
}

/// At most one axis of the view may walk through the rows. The others must stay within a row, or jump whole cycles.
std::optional<RowPattern> throughView(const program::View& view, RowPattern rows) {
  const int64_t startRow = view.offset.number() / rows.stride % rows.count;
  RowPattern result{.first = rows.first + startRow};
  int64_t lowest = view.offset.number() % rows.stride;  // The reach within a row.
  int64_t highest = lowest;
  const program::Shape resultStrides = program::stridesOf(view.shape);
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t step = view.strides[axis];
    const int64_t reach = step * (view.shape[axis] - 1);
    if (step % (rows.stride * rows.count) == 0) continue;
    if (reach < rows.stride) {
      (reach < 0 ? lowest : highest) += reach;
      continue;
    }
    if (result.count > 1 || rows.stride % step != 0) return std::nullopt;
    const int64_t stepsPerRow = rows.stride / step;
    const int64_t rowsWalked = view.shape[axis] / stepsPerRow;
    const bool wraps = startRow + rowsWalked > rows.count;
    if (view.shape[axis] % stepsPerRow != 0 || (wraps && (startRow != 0 || rowsWalked % rows.count != 0)))
      return std::nullopt;
    highest += step * (stepsPerRow - 1);
    result.count = std::min(rowsWalked, rows.count);
    result.stride = stepsPerRow * resultStrides[axis];
  }
  return lowest >= 0 && highest < rows.stride ? std::optional(result) : std::nullopt;
}

class RowTracker {
 public:
  explicit RowTracker(const device::LinkedProgram& linked) : linked_(linked), rows_(linked.program.tensors.size()) {}

  const TensorType& typeOf(program::TensorIndex index) const { return linked_.program.tensors[index].type; }

  /// Nothing if the tensor depends on no row at all.
  std::optional<RowPattern> rowsOf(program::TensorIndex index) const { return rows_[linked_.program.ownerOf(index)]; }

  void set(program::TensorIndex index, std::optional<RowPattern> rows) {
    if (typeOf(index).count() > 0) rows_[index] = rows;
  }

  /// Records the rows of the step's result. False if they may be mixed.
  bool follow(const Step& step) {
    if (typeOf(step.result).count() == 0) return true;
    if (const auto joined = joinedParts(step)) {
      set(step.result, joined);
      return true;
    }
    std::optional<RowPattern> agreed;
    for (std::size_t operand = 0; operand < step.operands.size(); ++operand) {
      const std::optional<RowPattern> rows = rowsOf(step.operands[operand]);
      if (!rows) continue;
      const std::optional<RowPattern> inResult = carried(step, operand, *rows);
      if (!inResult || (agreed && agreed != inResult)) return false;
      agreed = inResult;
    }
    set(step.result, agreed);
    return true;
  }

  /// For a step that `follow` has refused.
  RowMixing::HarmlessPadding paddingFor(const Step& step, int64_t batchRows) const {
    using enum RowMixing::HarmlessPadding;
    const auto* reduce = std::get_if<program::Reduce>(&step.primitive);
    if (reduce == nullptr) return kNone;
    const RowPattern rows = *rowsOf(step.operands[0]);
    const TensorType& type = typeOf(step.operands[0]);
    const bool takesEveryRow = rows.count == batchRows &&
                               rows.stride % type.countFrom(reduce->axis + reduce->axisCount) == 0 &&
                               type.countFrom(reduce->axis) % (rows.stride * rows.count) == 0;
    if (!takesEveryRow) return kNone;
    if (reduce->reduction == program::Reduction::kMax || reduce->reduction == program::Reduction::kMin) return kCopies;
    const bool readsInput = std::ranges::count(linked_.program.inputs, step.operands[0]) > 0;
    return reduce->reduction == program::Reduction::kSum && readsInput ? kZeros : kNone;
  }

 private:
  /// Where one operand's rows end up in the result. Nothing if that is unknown.
  std::optional<RowPattern> carried(const Step& step, std::size_t operand, RowPattern rows) const {
    if (rows.count == 1) return rows;
    if (const auto* copy = std::get_if<program::Copy>(&step.primitive)) return throughView(copy->view, rows);
    const TensorType& type = typeOf(step.operands[operand]);
    const TensorType& result = typeOf(step.result);
    const std::optional<int64_t> axis = axisOfRows(type, rows);
    if (!axis) return std::nullopt;
    const int64_t positionsPerRow = rows.stride / type.countFrom(*axis + 1);
    const std::optional<int64_t> resultAxis = axisInResult(linked_.program, step, operand, *axis);
    if (!resultAxis) return pickedInOrder(step, rows, positionsPerRow);
    return RowPattern{rows.first, rows.count, positionsPerRow * result.countFrom(*resultAxis + 1)};
  }

  /// For a gather along the axis of the rows, whose indices are constant and pick as much from each row in turn.
  /// Exporters index an attention mask that way.
  std::optional<RowPattern> pickedInOrder(const Step& step, RowPattern rows, int64_t positionsPerRow) const {
    const auto* gather = std::get_if<program::Gather>(&step.primitive);
    if (gather == nullptr || gather->before != 0 || typeOf(step.operands[1]).element != popef::DataType::S64)
      return std::nullopt;
    const auto* first = static_cast<const int64_t*>(linked_.constants[step.operands[1]]);
    if (first == nullptr) return std::nullopt;
    const std::span indices(first, typeOf(step.operands[1]).count());
    const auto rowOf = [&](int64_t index) { return index < 0 ? -1 : index / positionsPerRow % rows.count; };
    const int64_t run =
        std::ranges::find_if(indices, [&](int64_t index) { return rowOf(index) != 0; }) - indices.begin();
    if (run == 0 || std::ssize(indices) % (run * rows.count) != 0) return std::nullopt;
    for (int64_t position = 0; position < std::ssize(indices); ++position) {
      if (rowOf(indices[position]) != position / run % rows.count) return std::nullopt;
    }
    return RowPattern{rows.first, rows.count, run * typeOf(step.operands[0]).countFrom(gather->axis + 1)};
  }

  /// For a concat that puts consecutive parts of a batch back together.
  std::optional<RowPattern> joinedParts(const Step& step) const {
    const auto* concat = std::get_if<program::Concat>(&step.primitive);
    if (concat == nullptr || step.operands.size() < 2) return std::nullopt;
    std::optional<RowPattern> whole;
    for (const program::TensorIndex operand : step.operands) {
      const std::optional<RowPattern> part = rowsOf(operand);
      if (!part) return std::nullopt;
      const int64_t elements = typeOf(operand).countFrom(concat->axis);
      const int64_t stride = part->count == 1 ? elements : part->stride;
      if (!whole) whole = RowPattern{part->first, 0, stride};
      if (stride != whole->stride || stride * part->count != elements || part->first != whole->first + whole->count)
        return std::nullopt;
      whole->count += part->count;
    }
    return whole;
  }

  const device::LinkedProgram& linked_;
  std::vector<std::optional<RowPattern>> rows_;  // For each tensor but the reshapes.
};

}  // namespace

std::optional<RowMixing> findWhereRowsMayMix(const device::LinkedProgram& linked, std::size_t model, int64_t axis) {
  const program::Program& program = linked.program;
  const auto isControl = [](const Step& step) { return controlOf(step.primitive) != nullptr; };
  if (const auto step = std::ranges::find_if(program.steps, isControl); step != program.steps.end())
    return RowMixing{"node " + inQuotes(step->name)};
  const program::ModelRanges ranges = program.model(model);
  RowTracker tracker(linked);
  const auto inOrder = [&](program::TensorIndex index) {
    const TensorType& type = tracker.typeOf(index);
    return RowPattern{0, type.dim(axis), type.countFrom(axis + 1)};
  };
  for (const program::TensorIndex input : ranges.inputs.of(program.inputs)) tracker.set(input, inOrder(input));
  const int64_t batchRows = tracker.typeOf(ranges.outputs.of(program.outputs).front()).dim(axis);
  std::optional<RowMixing> mixing;
  for (const Step& step : ranges.steps.of(program.steps)) {
    if (tracker.follow(step)) continue;
    const RowMixing own{"node " + inQuotes(step.name), tracker.paddingFor(step, batchRows)};
    if (!mixing) mixing = own;
    if (own.padding == RowMixing::HarmlessPadding::kNone || own.padding != mixing->padding) return RowMixing{own.place};
    tracker.set(step.result, std::nullopt);
  }
  for (const program::TensorIndex output : ranges.outputs.of(program.outputs)) {
    if (const auto rows = tracker.rowsOf(output); rows && *rows != inOrder(output)) return RowMixing{"an output"};
  }
  return mixing;
}

}  // namespace poprt::runtime::detail
