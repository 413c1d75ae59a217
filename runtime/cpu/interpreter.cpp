#include "runtime/cpu/interpreter.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "runtime/base/parallel.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::cpu {

using program::Dimensions;
using program::TensorIndex;

Interpreter::Interpreter(const program::Program& program, std::span<const void* const> constants,
                         std::span<const std::string> inputNames)
    : program_(program),
      inputNames_(inputNames),
      lifetimes_(findLifetimes(program)),
      sizeStages_(program.sizes, std::ssize(program.steps)),
      stops_(program.steps.size()),
      slots_(program.tensors.size()) {
  const auto isControl = [&](int64_t step) { return controlOf(program.steps[step].primitive) != nullptr; };
  for (int64_t begin = 0, end = 0; begin < std::ssize(stops_); begin = ++end) {
    while (end < std::ssize(stops_) && !isControl(end)) ++end;
    if (end > begin)
      stops_[begin].segment = &segments_.emplace_back(program, program::Range{begin, end}, lifetimes_, constants);
    if (end < std::ssize(stops_) && std::holds_alternative<program::Leave>(program.steps[end].primitive))
      stops_[lifetimes_[operandOf(end, 0)].writer].leave = end;
  }
  for (std::size_t tensor = 0; tensor < slots_.size(); ++tensor) {
    if (constants[tensor] != nullptr)
      slots_[tensor] = {static_cast<const std::byte*>(constants[tensor]), program.tensors[tensor].type.bytes()};
  }
  findLastUses();
}

// What a body reads from before it lives until the body is left, since a loop will read it again.
void Interpreter::findLastUses() {
  std::vector<std::vector<TensorIndex>> lastReadAt(stops_.size());
  for (TensorIndex tensor = 0; tensor < lifetimes_.size(); ++tensor) {
    const int64_t lastUse = lifetimes_[tensor].lastUse;
    if (!program_.tensors[tensor].constant && lastUse >= 0 && lastUse != Lifetime::kForever)
      lastReadAt[lastUse].push_back(tensor);
  }
  std::vector<int64_t> entered;
  for (int64_t step = 0, end = 0; step < std::ssize(stops_); ++step) {
    const Stop& stop = stops_[step];
    end = stop.segment != nullptr ? stop.segment->steps().end - 1 : std::max(end, step);
    if (stop.leave != 0) entered.push_back(step);
    for (const TensorIndex tensor : lastReadAt[step]) {
      const auto outermost = std::ranges::upper_bound(entered, lifetimes_[tensor].writer);
      stops_[outermost == entered.end() ? end : stops_[*outermost].leave].unused.push_back(tensor);
    }
    if (!entered.empty() && stops_[entered.back()].leave == step) entered.pop_back();
  }
}

void Interpreter::run(const program::Invocation& invocation) {
  const base::BusyThread busy;
  invocation_ = &invocation;
  withMemoryErrors([&] {
    try {
      takeInputs();
      runSteps();
      giveOutputs();
    } catch (...) {
      endRequest();
      throw;
    }
    endRequest();
  });
}

void Interpreter::takeInputs() {
  inputShapes_.assign(invocation_->inputShapes.begin(), invocation_->inputShapes.end());
  while (inputShapes_.size() < program_.inputs.size())
    inputShapes_.push_back(program_.tensors[program_.inputs[inputShapes_.size()]].type.shape);
  withContext([&] { return program::describeInputs(inputNames_, inputShapes_); },
              [&] {
                sizeStages_.start(inputShapes_, registers_);
                checkInputShapes(program_, inputNames_, inputShapes_, registers_);
              });
  for (std::size_t index = 0; const TensorIndex input : program_.inputs) {
    const program::TensorType type{program_.tensors[input].type.element, inputShapes_[index]};
    checkType(type);
    write(input, pool_.allocate(type.bytes(), invocation_->memoryLimit));
    unpackElements(type, invocation_->inputs[index++], slots_[input].room());
  }
}

void Interpreter::runSteps() {
  for (int64_t step = 0; step < std::ssize(stops_); ++step) {
    if (Segment* segment = stops_[step].segment) {
      runSegment(*segment);
      step = segment->steps().end - 1;
    } else {
      const auto carryOutIfControl = [&]<typename P>(const P& primitive) {
        if constexpr (std::derived_from<P, program::Control>) return carryOut(primitive, step);
        return step;
      };
      const int64_t done = withContext([&] { return program::describeInputs(inputNames_, inputShapes_); },
                                       [&] { return std::visit(carryOutIfControl, program_.steps[step].primitive); });
      const bool repeats = done < step;
      step = done;
      if (repeats) {
        invocation_->pass(program::Checkpoint::kBetweenTrips);
        continue;
      }
    }
    for (const TensorIndex tensor : stops_[step].unused) pool_.release(slots_[tensor]);
  }
}

void Interpreter::runSegment(Segment& segment) {
  const uint64_t limit = invocation_->memoryLimit;
  RunnablePlan& plan = withContext([&] { return program::describeInputs(inputNames_, inputShapes_); },
                                   [&]() -> RunnablePlan& { return segment.planFor(registers_, limit); });
  checkMemoryLimit(pool_.heldBytes() + plan.arenaBytes(), limit);
  largestArena_ = std::max(largestArena_, plan.arenaBytes());
  plan.claim(workspace_);
  plan.bindEdges([&](TensorIndex input, int64_t bytes) { return read(segment.inWhole(input), bytes).data; },
                 [&](TensorIndex output, int64_t bytes) {
                   Slot& slot = slots_[segment.inWhole(output)];
                   pool_.release(slot);
                   return (slot = pool_.allocate(bytes, limit)).data;
                 });
  plan.callKernels(*invocation_, nullptr, segment.steps().begin);
}

void Interpreter::giveOutputs() {
  std::vector<program::Shape> shapes;
  for (const TensorIndex output : program_.outputs) {
    read(output);
    shapes.push_back(shape_);
  }
  const bool areOpen = invocation_->placeOutputs != nullptr;
  const std::vector<void*> buffers = areOpen ? (*invocation_->placeOutputs)(shapes)
                                             : std::vector(invocation_->outputs.begin(), invocation_->outputs.end());
  if (buffers.size() != shapes.size()) fail("a batch needs {} outputs", shapes.size());
  for (std::size_t index = 0; const TensorIndex output : program_.outputs) {
    program::packElements({program_.tensors[output].type.element, shapes[index]}, slots_[program_.ownerOf(output)].data,
                          buffers[index]);
    ++index;
  }
}

void Interpreter::endRequest() {
  for (auto& [slot, shape] : nextValues_) pool_.release(slot);
  for (std::size_t tensor = 0; tensor < slots_.size(); ++tensor) {
    if (slots_[tensor].bytes >= 0 && !program_.tensors[tensor].constant) pool_.release(slots_[tensor]);
  }
  pool_.endRequest();
  keys_ = 0;
  if (const std::optional<int64_t> needed = workspace_.shrinkFor(std::exchange(largestArena_, 0))) {
    for (Segment& segment : segments_) segment.dropPlansLargerThan(*needed);
  }
}

const Interpreter::Slot& Interpreter::read(TensorIndex tensor) {
  const program::TensorType& type = program_.tensors[tensor].type;
  shape_.clear();
  for (int64_t axis = 0; axis < type.rank(); ++axis) shape_.push_back(lookUp(type.size(axis), registers_));
  program::checkShape(shape_);
  return read(tensor, program::product(shape_) * type.elementSize());
}

const Interpreter::Slot& Interpreter::read(TensorIndex tensor, int64_t bytes) const {
  const Slot& slot = slots_[program_.ownerOf(tensor)];
  if (slot.bytes != bytes) fail("tensor {} is read as {} bytes, which it does not hold", tensor, bytes);
  return slot;
}

void Interpreter::write(TensorIndex tensor, Slot value) {
  pool_.release(slots_[tensor]);
  slots_[tensor] = std::move(value);
}

void Interpreter::finish(int64_t step, Dimensions sizes, Slot result) {
  const program::Step& own = program_.steps[step];
  write(own.result, std::move(result));
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    const program::Sizes& named = controlOf(own.primitive)->sizes;
    for (int64_t index = 0; index < std::ssize(sizes); ++index) {
      if (sizes[index] < 0 && !named.at(index).isFixed() && sizeStages_.isGivenBy(named.at(index), step))
        fail("node '{}' is given a negative size, in {}", own.name, program::toString(sizes));
    }
  }
  sizeStages_.advance(step, sizes, registers_);
}

int64_t Interpreter::carryOut(const program::ReadSizes& /*read*/, int64_t step) {
  const Slot& sizes = read(operandOf(step, 0));
  finish(step, {reinterpret_cast<const int64_t*>(sizes.data), sizes.bytes / sizeof(int64_t)}, sizes);
  return step;
}

int64_t Interpreter::carryOut(const program::Carry& /*carry*/, int64_t step) {
  const Slot& value = read(operandOf(step, 0));
  finish(step, shape_, value);
  return step;
}

int64_t Interpreter::carryOut(const program::Enter& /*enter*/, int64_t step) {
  const bool enters = isTrue(operandOf(step, 0));
  finish(step, std::array<int64_t, 1>{enters ? 1 : 0}, {});
  return enters ? step : stops_[step].leave;
}

int64_t Interpreter::carryOut(const program::Leave& /*leave*/, int64_t step) {
  const std::size_t pairs = program_.steps[step].operands.size() / 2;
  if (pairs == 0) return step;
  nextValues_.resize(std::max(nextValues_.size(), pairs));
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    nextValues_[pair].first = read(operandOf(step, 2 * pair + 2));
    nextValues_[pair].second = shape_;
  }
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    auto& [value, shape] = nextValues_[pair];
    finish(lifetimes_[operandOf(step, 2 * pair + 1)].writer, shape, std::exchange(value, {}));
  }
  return lifetimes_[operandOf(step, 0)].writer - 1;
}

int64_t Interpreter::carryOut(const program::Merge& /*merge*/, int64_t step) {
  const Slot& value = read(operandOf(step, isTrue(operandOf(step, 0)) ? 1 : 2));
  finish(step, shape_, value);
  return step;
}

int64_t Interpreter::carryOut(const program::Append& /*append*/, int64_t step) {
  finish(step, {}, pool_.append(read(operandOf(step, 0)), read(operandOf(step, 1)), invocation_->memoryLimit));
  return step;
}

// The request's seed, or else the node's, decides the key. With neither, the system does.
int64_t Interpreter::carryOut(const program::NewKey& /*key*/, int64_t step) {
  const Slot& own = read(operandOf(step, 0));
  std::array<uint64_t, 4> sources = {invocation_->seed.value_or(0), 0, invocation_->requestNumber, keys_++};
  if (own.bytes > 0) std::memcpy(&sources[1], own.data, sizeof(uint64_t));
  if (own.bytes == 0 && !invocation_->seed) {
    std::random_device system;
    sources[0] = uint64_t{system()} << 32 | system();
  }
  uint64_t key = 0;
  for (const uint64_t source : sources) key = kernels::scramble(key, source);
  Slot result = pool_.allocate(sizeof(key), invocation_->memoryLimit);
  std::memcpy(result.room(), &key, sizeof(key));
  finish(step, {}, std::move(result));
  return step;
}

}  // namespace poprt::cpu
