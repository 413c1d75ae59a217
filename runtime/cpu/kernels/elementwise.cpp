// Interprets an expression a block at a time. Intermediate values live in per-worker registers that stay in cache.
#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/block_functions.hpp"
#include "runtime/cpu/kernels/prepare.hpp"
#include "runtime/cpu/kernels/strided.hpp"
#include "runtime/cpu/simd/simd.hpp"

namespace poprt::kernels {
namespace {

constexpr int64_t kBlock = 512;
constexpr int64_t kRegisterBytes = kBlock * sizeof(double);

class Interpreter {
 public:
  Interpreter(const program::Expression& expression, OperandTypes operands, const TensorType& result)
      : resultSize_(result.elementSize()) {
    for (const TensorType& operand : operands) {
      loads_.push_back({View::broadcast(operand.shape, result.shape).coalesced(), operand.elementSize(),
                        operand.count() == result.count(), operand.count() == 1});
    }
    const std::vector<DataType> types = valueTypes(expression, operands);
    // Where each of the expression's values is kept. A float16 one is kept as float32.
    std::vector<int> places;
    places.reserve(types.size());
    for (int operand = 0; operand < std::ssize(operands); ++operand) {
      places.push_back(types[operand] == DataType::F16 ? append(simd::widenHalves, {operand}) : operand);
    }
    for (program::Instruction instruction : expression) {
      const DataType type = program::computeType(types[instruction.arguments.back()]);
      const bool makesHalf = instruction.opcode == Opcode::kCast && instruction.castTo == DataType::F16;
      for (int& argument : instruction.arguments) argument = places[argument];
      instruction.castTo = program::computeType(instruction.castTo);
      const int place = append(blockFunction(instruction, type), instruction.arguments);
      places.push_back(makesHalf ? append(simd::floatFunction(Opcode::kRoundToHalf), {place}) : place);
    }
    if (result.element == DataType::F16) append(simd::narrowToHalves, {places.back()});
  }

  int64_t scratchBytes() const { return (std::ssize(loads_) + std::ssize(operations_)) * kRegisterBytes; }

  void run(const Buffers& buffers, int64_t begin, int64_t end, std::byte* registers) const {
    std::array<const void*, 2 * program::kMaxExpressionValues + 1> values{};
    for (int64_t block = begin; block < end; block += kBlock) {
      const int64_t count = std::min(kBlock, end - block);
      int64_t value = 0;
      for (const Load& load : loads_) {
        if (load.inPlace) {
          values[value] = buffers.operand<std::byte>(value) + block * load.elementSize;
        } else if (!load.uniform || block == begin) {
          std::byte* target = registers + value * kRegisterBytes;
          copyThroughView(load.view, load.elementSize, buffers.operands[value], block, count, target);
          values[value] = target;
        }
        ++value;
      }
      for (const Operation& operation : operations_) {
        BlockArguments arguments{};
        std::ranges::transform(operation.arguments, arguments.begin(), [&](int argument) { return values[argument]; });
        std::byte* target = &operation == &operations_.back() ? buffers.result<std::byte>() + block * resultSize_
                                                              : registers + value * kRegisterBytes;
        operation.function(arguments, target, count);
        values[value++] = target;
      }
    }
  }

 private:
  struct Load {
    View view;
    int64_t elementSize;
    bool inPlace;  // It is not broadcast.
    bool uniform;  // It is the same in every block.
  };
  struct Operation {
    BlockFunction function;
    std::vector<int> arguments;
  };

  int append(BlockFunction function, std::vector<int> arguments) {
    operations_.push_back({function, std::move(arguments)});
    return static_cast<int>(loads_.size() + operations_.size() - 1);
  }

  std::vector<Load> loads_;
  std::vector<Operation> operations_;
  int64_t resultSize_;
};

}  // namespace

Kernel prepare(const program::Elementwise& elementwise, OperandTypes operands, const TensorType& result) {
  const Interpreter interpreter(elementwise.expression, operands, result);
  return {[interpreter, count = result.count()](const Buffers& buffers) {
            base::parallelForRanges(count, base::grainFor(1), [&](int64_t begin, int64_t end, int worker) {
              interpreter.run(buffers, begin, end, buffers.scratch<std::byte>(worker));
            });
          },
          interpreter.scratchBytes()};
}

}  // namespace poprt::kernels
