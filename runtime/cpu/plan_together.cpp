#include <algorithm>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/plan_writer.hpp"

namespace poprt::cpu {
namespace {

class SharedPlanner {
  using TensorIndex = program::TensorIndex;

 public:
  explicit SharedPlanner(std::span<SizedProgram* const> requests)
      : requests_(requests),
        analysis_(requests.front()->analysis()),
        program_(analysis_.program),
        writer_(analysis_),
        starts_(analysis_.tensors.examples.size()),
        joined_(analysis_.steps.examples.size()) {}

  Plan plan() && {
    for (const TensorIndex input : program_.inputs) writer_.allocate(input, startOf(input, requests_.size()));
    writer_.plan().inputs = transfersOf(program_.inputs);
    for (int64_t index = 0; index < std::ssize(program_.steps); ++index) {
      const program::Step& step = program_.steps[index];
      writer_.allocate(step.result, startOf(step.result, requests_.size()));
      if (takesAllRows(step)) {
        addCall(joinedProduct(index), index, 0);
      } else {
        addForEach(index);
      }
      writer_.releaseAfter({index, index + 1});
    }
    writer_.plan().outputs = transfersOf(program_.outputs);
    return std::move(writer_).finish();
  }

 private:
  bool isConstant(TensorIndex tensor) const { return program_.tensors[tensor].constant.has_value(); }

  /// In bytes. Past the last request, it is the size of the whole.
  int64_t startOf(TensorIndex tensor, std::size_t request) {
    if (isConstant(tensor)) return 0;
    tensor = program_.ownerOf(tensor);
    std::vector<int64_t>& starts = starts_[analysis_.tensors.of[tensor]];
    if (starts.empty()) {
      starts.push_back(0);
      for (const SizedProgram* each : requests_) starts.push_back(starts.back() + each->bytesOf(tensor));
    }
    return starts[request];
  }

  std::vector<Transfer> transfersOf(const std::vector<TensorIndex>& tensors) {
    std::vector<Transfer> transfers;
    for (std::size_t request = 0; request < requests_.size(); ++request) {
      for (const TensorIndex tensor : tensors)
        transfers.push_back({&requests_[request]->typeOf(tensor), writer_.addPlace(tensor, startOf(tensor, request))});
    }
    return transfers;
  }

  void addCall(Work& work, int64_t index, std::size_t request) {
    const auto start = [&](TensorIndex tensor) { return startOf(tensor, request); };
    const auto offset = [&](int64_t step, std::size_t operand) {
      return start(program_.steps[step].operands[operand]);
    };
    writer_.addCall(work, {index, index + 1}, offset, start);
  }

  /// Whether the step is a product that does the same to each row of any request.
  bool takesAllRows(const program::Step& step) const {
    const auto* product = std::get_if<program::MatMul>(&step.primitive);
    const std::vector<TensorIndex>& operands = step.operands;
    const auto* quantized = std::get_if<program::QuantizedProduct>(&step.primitive);
    if (std::holds_alternative<program::BlockMatMul>(step.primitive) ||
        (quantized != nullptr && quantized->window.rank() == 0 && !quantized->residual && !quantized->owners))
      return !isConstant(operands[0]) && program_.tensors[operands[0]].type.size(-1).isFixed() &&
             std::all_of(operands.begin() + 1, operands.end(), [&](TensorIndex table) { return isConstant(table); });
    if (product == nullptr || product->packedColumns == 0) return false;
    return !isConstant(operands[0]) && program_.tensors[operands[0]].type.size(-1).isFixed() &&
           isConstant(operands[1]) && (!product->epilogue.bias || isConstant(operands[2])) &&
           (!product->epilogue.residual || !isConstant(operands.back()));
  }

  Work& joinedProduct(int64_t index) {
    Work*& work = joined_[analysis_.steps.of[index]];
    if (work != nullptr) return *work;
    int64_t rows = 0;
    for (const SizedProgram* each : requests_) {
      const program::TensorType& left = each->stageOf(index).operands[0];
      rows += left.countBefore(left.rank() - 1);
    }
    kernels::Stage stage = requests_.front()->stageOf(index);
    const auto join = [&](program::TensorType& type) { type.shape = {rows, type.dim(-1)}; };
    join(stage.operands[0]);
    if (const auto* epilogue = epilogueOf(stage.primitive); epilogue != nullptr && epilogue->residual)
      join(stage.operands.back());
    work = &writer_.plan().ownWorks.emplace_back(Work{{std::move(stage)}});
    return *work;
  }

  void addForEach(int64_t index) {
    const program::Step& step = program_.steps[index];
    const std::size_t firstCall = writer_.plan().calls.size();
    int64_t total = 0;
    int64_t largest = 0;
    for (std::size_t request = 0; request < requests_.size(); ++request) {
      SizedProgram& sized = *requests_[request];
      addCall(sized.workOf(index), index, request);
      int64_t elements = sized.typeOf(step.result).count();
      for (const TensorIndex operand : step.operands)
        elements = std::max(elements, isConstant(operand) ? 0 : sized.typeOf(program_.ownerOf(operand)).count());
      total += elements;
      largest = std::max(largest, elements);
    }
    // A thread for each request beats all threads on each in turn, unless one request would keep the others waiting.
    const bool keepsState = std::holds_alternative<program::Custom>(step.primitive);
    if (!keepsState && total >= base::grainFor(1) && largest * base::threadCount() <= total)
      writer_.plan().calls[firstCall].abreast = static_cast<int64_t>(writer_.plan().calls.size() - firstCall);
  }

  std::span<SizedProgram* const> requests_;
  const Analysis& analysis_;
  const program::Program& program_;
  PlanWriter writer_;
  std::vector<std::vector<int64_t>> starts_;  // For each kind of tensor.
  std::vector<Work*> joined_;                 // For each kind of step.
};

}  // namespace

Plan planTogether(std::span<SizedProgram* const> requests) { return SharedPlanner(requests).plan(); }

}  // namespace poprt::cpu
