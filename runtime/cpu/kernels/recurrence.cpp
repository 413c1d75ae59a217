// Each task of a recurrent layer owns some of the hidden units. In a step it multiplies the whole state by those units'
// columns of each gate, and evaluates the cell for them. So threads meet once in a step, and each keeps its own part of
// the weights in its cache.
#include <algorithm>
#include <cmath>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"

namespace poprt::kernels {
namespace {

class RecurrentLayer {
  using Recurrence = program::Recurrence;

 public:
  RecurrentLayer(const Recurrence& layer, OperandTypes operands, const TensorType& result)
      : layer_(layer),
        steps_(operands[Recurrence::kInput].dim(0)),
        batch_(result.dim(1)),
        hidden_(result.dim(2)),
        parameters_(operands[Recurrence::kParameters].dim(0)),
        firstResult_(2 * layer.gates + std::ssize(layer.states) + parameters_) {
    const std::vector<DataType> types = layer.valueTypes(parameters_);
    for (const program::Instruction& instruction : layer.cell)
      functions_.push_back(blockFunction(instruction, types[instruction.arguments.back()]));
    // A task of fewer multiplications is over before another core has heard of it.
    constexpr int64_t kLeastMultiplies = int64_t{32} * 1024;
    const int64_t mostTasks =
        std::clamp<int64_t>(batch_ * hidden_ * layer.gates * hidden_ / kLeastMultiplies, 1, base::threadCount());
    tasks_ = std::min(mostTasks, ceilDiv(hidden_, program::kPanelWidth));
    ownFloats_ = std::max(kProductScratchFloats, std::ssize(layer.cell) * kColumns);
  }

  /// Each worker has its own part. What follows that of the first is shared.
  int64_t scratchBytes() const { return (ownFloats_ + (3 + tasks_ * layer_.gates) * batch_ * hidden_) * kFloatBytes; }

  void run(const Buffers& buffers) const {
    const int64_t each = batch_ * hidden_;
    float* shared = buffers.scratch(0) + ownFloats_;
    Step step{buffers,          0, buffers.result() + steps_ * each, shared, shared + each, shared + 2 * each,
              shared + 3 * each};
    std::copy_n(buffers.operand(Recurrence::kStates), std::ssize(layer_.states) * each, step.states);
    std::copy_n(step.states, each, step.previous);
    for (int64_t count = 0; count < steps_; ++count) {
      step.time = layer_.reverses ? steps_ - 1 - count : count;
      if (layer_.roundsState) roundToLevels({step.previous, static_cast<std::size_t>(each)});
      base::parallelFor(tasks_, [&](int64_t task, int worker) {
        multiplyLeading(step, task, worker);
        layer_.gated == 0 ? finish(step, task, worker) : gate(step, task, worker);
      });
      if (layer_.gated != 0) {
        base::parallelFor(tasks_, [&](int64_t task, int worker) {
          multiplyColumns(step, step.gated, Recurrence::kLastWeights, unitsOf(task), task, worker);
          finish(step, task, worker);
        });
      }
      std::swap(step.previous, step.next);
    }
  }

 private:
  static constexpr int64_t kColumns = 256;  // That the expression takes at a time.

  struct Step {
    const Buffers& buffers;
    int64_t time;
    float* states;  // The end of the result.
    float*
        previous;  // The first state before this step, which all tasks read. It and the next two are [batch, hidden].
    float* next;
    float* gated;
    float* products;  // For each task, [batch, gates * hidden].
  };

  Range unitsOf(int64_t task) const { return share(hidden_, tasks_, task, program::kPanelWidth); }
  float* productsOf(const Step& step, int64_t task) const {
    return step.products + task * batch_ * layer_.gates * hidden_;
  }

  /// What DynamicQuantizeLinear and then DequantizeLinear would make of them.
  static void roundToLevels(std::span<float> values) {
    constexpr float kLastLevel = 255;
    const auto [least, most] = std::ranges::minmax(values);
    const float low = std::min(least, 0.0F);
    const float range = std::max(most, 0.0F) - low;
    const float scale = range == 0 ? 1 : range / kLastLevel;
    const float zero = std::rint(std::clamp(-low / scale, 0.0F, kLastLevel));
    for (float& x : values) x = std::clamp(std::rint(x / scale), -zero, kLastLevel - zero) * scale;
  }

  /// A product starts on a panel, so it may compute a few columns more, which no other task reads.
  void multiplyColumns(const Step& step, const float* left, std::size_t weights, Range columns, int64_t task,
                       int worker) const {
    const int64_t stride = layer_.gates * hidden_;
    const bool isLast = weights == Recurrence::kLastWeights;
    const DenseLeftMatrix rows({left, hidden_});
    const RightMatrix right{step.buffers.operands[weights],
                            layer_.packed ? RightLayout::kPanels : RightLayout::kStrided,
                            isLast ? hidden_ : layer_.leadingGates() * hidden_};
    const Product product{rows, right, hidden_, productsOf(step, task) + (isLast ? stride - hidden_ : 0), stride, {}};
    columns.begin -= columns.begin % program::kPanelWidth;
    for (int64_t row = 0; row < batch_; row += kMaxBlockRows)
      multiply(product, {row, std::min(batch_, row + kMaxBlockRows)}, columns, step.buffers.scratch(worker));
  }

  void multiplyLeading(const Step& step, int64_t task, int worker) const {
    const int64_t gates = layer_.leadingGates();
    if (tasks_ == 1)
      return multiplyColumns(step, step.previous, Recurrence::kWeights, {0, gates * hidden_}, task, worker);
    const Range units = unitsOf(task);
    for (int64_t count = 0; count < gates; ++count) {
      // Every other step goes backwards, and so starts with the weights that are still in the cache.
      const int64_t first = (step.time % 2 == 0 ? count : gates - 1 - count) * hidden_;
      multiplyColumns(step, step.previous, Recurrence::kWeights, {first + units.begin, first + units.end}, task,
                      worker);
    }
  }

  void gate(const Step& step, int64_t task, int worker) const {
    evaluate(step, task, worker, layer_.gated - firstResult_ + 1,
             [&](int64_t /*row*/, int64_t at, int64_t size, const auto& values) {
               std::copy_n(values[layer_.gated], size, step.gated + at);
             });
  }

  void finish(const Step& step, int64_t task, int worker) const {
    float* outputs = step.buffers.result() + step.time * batch_ * hidden_;
    evaluate(step, task, worker, std::ssize(layer_.cell),
             [&](int64_t row, int64_t at, int64_t size, const auto& values) {
               if (step.time < step.buffers.operand<int32_t>(Recurrence::kLengths)[row]) {
                 for (int64_t state = 0; state < std::ssize(layer_.states); ++state)
                   std::copy_n(values[layer_.states[state]], size, step.states + state * batch_ * hidden_ + at);
                 std::copy_n(step.states + at, size, outputs + at);
               } else {
                 std::fill_n(outputs + at, size, 0);
               }
               std::copy_n(step.states + at, size, step.next + at);
             });
  }

  /// Runs the first instructions of the cell on each block of the task's units, and hands its values to `store`.
  void evaluate(const Step& step, int64_t task, int worker, int64_t instructions, const auto& store) const {
    const Range units = unitsOf(task);
    const int64_t stride = layer_.gates * hidden_;
    std::array<const float*, Recurrence::kMaxValues> values;  // NOLINT(*-member-init): it is filled in order.
    for (int64_t row = 0; row < batch_; ++row) {
      for (int64_t column = units.begin; column < units.end; column += kColumns) {
        const int64_t at = row * hidden_ + column;
        int64_t next = 0;
        const auto load = [&](const float* first, int64_t count, int64_t distance) {
          for (int64_t index = 0; index < count; ++index) values[next++] = first + index * distance;
        };
        load(step.buffers.operand(Recurrence::kInput) + (step.time * batch_ + row) * stride + column, layer_.gates,
             hidden_);
        load(productsOf(step, task) + row * stride + column, layer_.gates, hidden_);
        load(step.states + at, std::ssize(layer_.states), batch_ * hidden_);
        load(step.buffers.operand(Recurrence::kParameters) + column, parameters_, hidden_);
        const int64_t size = std::min(kColumns, units.end - column);
        // The inputs of a long layer have left the cache, and lie in pieces too short for the hardware to follow.
        for (int64_t gate = 0; batch_ > 1 && gate < layer_.gates; ++gate) {
          for (int64_t line = 0; line < size; line += program::kPanelWidth)
            __builtin_prefetch(values[gate] + stride + line);
        }
        float* result = step.buffers.scratch(worker);
        for (int64_t index = 0; index < instructions; ++index, result += roundUp(size, program::kPanelWidth)) {
          BlockArguments arguments{};
          std::ranges::transform(layer_.cell[index].arguments, arguments.begin(),
                                 [&](int value) { return values[value]; });
          functions_[index](arguments, result, size);
          values[next++] = result;
        }
        store(row, at, size, values);
      }
    }
  }

  Recurrence layer_;
  int64_t steps_;
  int64_t batch_;
  int64_t hidden_;
  int64_t parameters_;
  int64_t firstResult_;  // The number of the first instruction's value.
  std::vector<BlockFunction> functions_;
  int64_t tasks_ = 1;
  int64_t ownFloats_ = 0;
};

}  // namespace

Kernel prepare(const program::Recurrence& recurrence, OperandTypes operands, const TensorType& result) {
  const RecurrentLayer layer(recurrence, operands, result);
  return {[layer](const Buffers& buffers) { layer.run(buffers); }, layer.scratchBytes()};
}

}  // namespace poprt::kernels
