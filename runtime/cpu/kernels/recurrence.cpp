// A step of a recurrent layer is one or two products for the whole batch, and then the cell's expression for each row.
#include <algorithm>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/block_functions.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

class RecurrentLayer {
  using Recurrence = program::Recurrence;

 public:
  RecurrentLayer(const Recurrence& recurrence, OperandTypes operands, const TensorType& result)
      : cell_(recurrence.cell),
        newStates_(recurrence.states),
        gated_(recurrence.gated),
        reverses_(recurrence.reverses),
        steps_(operands[Recurrence::kInput].dim(0)),
        batch_(result.dim(1)),
        hidden_(result.dim(2)),
        gates_(recurrence.gates),
        leadingGates_(recurrence.leadingGates()),
        parameters_(operands[Recurrence::kParameters].dim(0)),
        firstResult_(2 * gates_ + std::ssize(newStates_) + parameters_) {
    const std::vector<DataType> types = recurrence.valueTypes(parameters_);
    for (const program::Instruction& instruction : cell_)
      functions_.push_back(blockFunction(instruction, types[instruction.arguments.back()]));
    const auto productWith = [&](std::size_t weights, int64_t gates) {
      return makeKernel(program::MatMul{.packedColumns = recurrence.packed ? gates * hidden_ : 0},
                        std::array{TensorType{DataType::F32, {batch_, hidden_}}, operands[weights]});
    };
    leading_ = productWith(Recurrence::kWeights, leadingGates_);
    if (gated_ != 0) last_ = productWith(Recurrence::kLastWeights, 1);
    ownBytes_ = std::max({leading_.scratchBytes, last_.scratchBytes, std::ssize(cell_) * kColumns * kFloatBytes});
  }

  /// Each worker has its own part. What follows that of the first is shared.
  int64_t scratchBytes() const { return ownBytes_ + (gates_ + 1) * batch_ * hidden_ * kFloatBytes; }

  void run(const Buffers& buffers) const {
    const Memory memory = layOut(buffers);
    std::copy_n(buffers.operand(Recurrence::kStates), std::ssize(newStates_) * batch_ * hidden_, memory.states);
    const auto multiply = [&](const Kernel& product, const float* left, std::size_t weights, float* result) {
      const std::array<const void*, 2> operands = {left, buffers.operands[weights]};
      product.run({operands, result, buffers.scratchData, buffers.scratchBytes});
    };
    for (int64_t count = 0; count < steps_; ++count) {
      const int64_t time = reverses_ ? steps_ - 1 - count : count;
      multiply(leading_, memory.states, Recurrence::kWeights, memory.leading);
      if (gated_ != 0) {
        evaluate(buffers, time, gated_ - firstResult_ + 1,
                 [&](int64_t /*row*/, int64_t at, int64_t size, auto valueOf) {
                   std::copy_n(valueOf(gated_), size, memory.gated + at);
                 });
        multiply(last_, memory.gated, Recurrence::kLastWeights, memory.last);
      }
      float* outputs = buffers.result() + time * batch_ * hidden_;
      evaluate(buffers, time, std::ssize(cell_), [&](int64_t row, int64_t at, int64_t size, auto valueOf) {
        if (time >= buffers.operand<int32_t>(Recurrence::kLengths)[row]) {
          std::fill_n(outputs + at, size, 0);
          return;
        }
        std::copy_n(valueOf(newStates_[0]), size, outputs + at);
        for (int64_t state = 0; state < std::ssize(newStates_); ++state)
          std::copy_n(valueOf(newStates_[state]), size, memory.states + state * batch_ * hidden_ + at);
      });
    }
  }

 private:
  static constexpr int64_t kColumns = 256;  // That the expression takes at a time.

  struct Memory {
    float* states;   // The end of the result.
    float* leading;  // [batch, leading gates * hidden]
    float* last;     // [batch, hidden], as is the next.
    float* gated;
  };

  Memory layOut(const Buffers& buffers) const {
    const int64_t each = batch_ * hidden_;
    auto* shared = reinterpret_cast<float*>(buffers.scratchData + ownBytes_);
    return {buffers.result() + steps_ * each, shared, shared + leadingGates_ * each, shared + gates_ * each};
  }

  /// Runs the first instructions of the cell on each block of each row, and hands its values to `store`.
  void evaluate(const Buffers& buffers, int64_t time, int64_t instructions, const auto& store) const {
    const Memory memory = layOut(buffers);
    const int64_t blocks = ceilDiv(hidden_, kColumns);
    const int64_t grain = base::grainFor(std::min(hidden_, kColumns) * instructions);
    base::parallelForRanges(batch_ * blocks, grain, [&](int64_t begin, int64_t end, int worker) {
      std::array<const float*, Recurrence::kMaxValues> values;  // NOLINT(*-member-init): it is filled in order.
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task / blocks;
        const int64_t column = task % blocks * kColumns;
        const int64_t at = row * hidden_ + column;
        int64_t next = 0;
        const auto load = [&](const float* first, int64_t count, int64_t stride) {
          for (int64_t index = 0; index < count; ++index) values[next++] = first + index * stride;
        };
        load(buffers.operand(Recurrence::kInput) + (time * batch_ + row) * gates_ * hidden_ + column, gates_, hidden_);
        load(memory.leading + row * leadingGates_ * hidden_ + column, leadingGates_, hidden_);
        load(memory.last + at, gates_ - leadingGates_, 0);
        load(memory.states + at, std::ssize(newStates_), batch_ * hidden_);
        load(buffers.operand(Recurrence::kParameters) + column, parameters_, hidden_);
        const int64_t size = std::min(kColumns, hidden_ - column);
        for (int64_t index = 0; index < instructions; ++index) {
          BlockArguments arguments{};
          std::ranges::transform(cell_[index].arguments, arguments.begin(), [&](int value) { return values[value]; });
          float* result = buffers.scratch(worker) + index * kColumns;
          functions_[index](arguments, result, size);
          values[next++] = result;
        }
        store(row, at, size, [&](int64_t value) { return values[value]; });
      }
    });
  }

  program::Expression cell_;
  Shape newStates_;
  int64_t gated_;
  bool reverses_;
  int64_t steps_;
  int64_t batch_;
  int64_t hidden_;
  int64_t gates_;
  int64_t leadingGates_;
  int64_t parameters_;
  int64_t firstResult_;  // The number of the first instruction's value.
  std::vector<BlockFunction> functions_;
  Kernel leading_;
  Kernel last_;
  int64_t ownBytes_ = 0;
};

}  // namespace

Kernel prepare(const program::Recurrence& recurrence, OperandTypes operands, const TensorType& result) {
  const RecurrentLayer layer(recurrence, operands, result);
  return {[layer](const Buffers& buffers) { layer.run(buffers); }, layer.scratchBytes()};
}

}  // namespace poprt::kernels
