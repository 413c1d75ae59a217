#include "runtime/program/size_program.hpp"

#include <algorithm>
#include <utility>

namespace poprt::program {
namespace {

using enum SizeProgram::Operation;

Size execute(const SizeProgram::Instruction& instruction, std::span<const Shape> inputShapes, Dimensions registers) {
  const auto [operation, first, second] = instruction;
  if (operation == kNumber) return first;
  if (operation == kInputAxis) {
    if (first < 0 || first >= std::ssize(inputShapes) || second < 0 || second >= std::ssize(inputShapes[first]))
      fail("the request has no axis {} of input {}", second, first);
    return inputShapes[first][second];
  }
  const Size a = registerAt(registers, first);
  const Size b = registerAt(registers, second);
  switch (operation) {
    case kAdd: return a + b;
    case kMultiply: return a * b;
    case kDivide: return floorDivide(a, b);
    case kMax: return maxOf(a, b);
    case kBroadcast: return broadcastOf(a, b);
    default: fail("the size program has the unknown operation {}", static_cast<int64_t>(operation));
  }
}

void check(const Requirement& requirement, Dimensions registers) {
  if (lookUp(requirement.margin, registers) < 0) fail("{}", requirement.message);
}

}  // namespace

int64_t registerAt(Dimensions registers, int64_t index) {
  if (index < 0 || index >= std::ssize(registers)) fail("the size program has no register {}", index);
  return registers[index];
}

Shape SizeProgram::run(std::span<const Shape> inputShapes) const {
  Shape registers;
  registers.reserve(instructions.size());
  for (const Instruction& instruction : instructions)
    registers.push_back(execute(instruction, inputShapes, registers).number());
  return registers;
}

void SizeProgram::checkRequirements(Dimensions registers) const {
  for (const Requirement& requirement : requirements) check(requirement, registers);
}

SizeStages::SizeStages(const SizeProgram& program, int64_t steps) : program_(program), stages_(steps + 1) {
  Shape stageOf;
  for (const auto& [operation, first, second] : program.instructions) {
    int64_t stage = 0;
    if (operation == kFromStep) {
      if (first < 0 || first >= steps) fail("the size program reads step {}, which does not exist", first);
      stage = first + 1;
    } else if (operation != kNumber && operation != kInputAxis) {
      stage = std::max(registerAt(stageOf, first), registerAt(stageOf, second));
    }
    stages_[stage].instructions.push_back(std::ssize(stageOf));
    stageOf.push_back(stage);
  }
  for (const Requirement& requirement : program.requirements)
    stages_[requirement.margin.isFixed() ? 0 : lookUp(requirement.margin, stageOf)].requirements.push_back(
        &requirement);
}

void SizeStages::start(std::span<const Shape> inputShapes, Shape& registers) const {
  registers.assign(program_.instructions.size(), 0);
  run(stages_.front(), inputShapes, {}, registers);
}

void SizeStages::advance(int64_t step, Dimensions numbers, Shape& registers) const {
  run(stages_[step + 1], {}, numbers, registers);
}

bool SizeStages::isGivenBy(const Size& size, int64_t step) const {
  const int64_t index = size.asAtom()->index;
  return std::ranges::binary_search(stages_[step + 1].instructions, index) &&
         program_.instructions[index].operation == kFromStep;
}

void SizeStages::run(const Stage& stage, std::span<const Shape> inputShapes, Dimensions numbers,
                     Shape& registers) const {
  for (const int64_t index : stage.instructions) {
    const SizeProgram::Instruction& instruction = program_.instructions[index];
    registers[index] = instruction.operation == kFromStep ? registerAt(numbers, instruction.second)
                                                          : execute(instruction, inputShapes, registers).number();
  }
  for (const Requirement* requirement : stage.requirements) check(*requirement, registers);
}

int64_t lookUp(const Size& size, Dimensions registers) {
  const Size::Atom* symbol = size.asAtom();
  return symbol == nullptr ? size.number() : registerAt(registers, symbol->index);
}

Shape lookUp(const Sizes& sizes, Dimensions registers) {
  Shape numbers(sizes.size());
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) numbers[axis] = lookUp(sizes.at(axis), registers);
  return numbers;
}

SizeProgramWriter::SizeProgramWriter(SizeProgram& program, std::span<const Sizes> inputs) : program_(program) {
  for (int64_t input = 0; input < std::ssize(inputs); ++input) define(inputs[input], kInputAxis, input);
}

void SizeProgramWriter::addControlStep(int64_t step, const Sizes& sizes) {
  emit(kNumber, 0);  // Even with no sizes, the program is open.
  define(sizes, kFromStep, step);
}

void SizeProgramWriter::define(const Sizes& sizes, SizeProgram::Operation operation, int64_t source) {
  for (int64_t index = 0; index < std::ssize(sizes); ++index) {
    const Size size = sizes.at(index);
    const Size::Atom* atom = size.asAtom();
    if (atom != nullptr && atom->kind == Size::Atom::Kind::kSymbol && !atoms_.contains(atom->digest))
      atoms_[atom->digest] = emit(operation, source, index);
  }
}

Size SizeProgramWriter::store(const Size& size) { return size.isFixed() ? size : Size::symbol(registerOf(size)); }

Sizes SizeProgramWriter::store(const Sizes& sizes) {
  Sizes stored;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) stored.push_back(store(sizes.at(axis)));
  return stored;
}

int64_t SizeProgramWriter::emit(SizeProgram::Operation operation, int64_t first, int64_t second) {
  const auto [entry, isNew] = emitted_.try_emplace({operation, first, second}, std::ssize(program_.instructions));
  if (isNew) program_.instructions.push_back(entry->first);
  return entry->second;
}

// NOLINTBEGIN(misc-no-recursion): atoms are nested to a bounded depth.

int64_t SizeProgramWriter::registerOf(const Size& size) {
  if (const Size::Atom* atom = size.asAtom()) return registerOf(*atom);
  int64_t sum = emit(kNumber, 0);
  for (const Size::Term& term : size.terms()) {
    int64_t product = emit(kNumber, term.coefficient);
    for (const auto& factor : term.factors) product = emit(kMultiply, product, registerOf(*factor));
    sum = emit(kAdd, sum, product);
  }
  return sum;
}

int64_t SizeProgramWriter::registerOf(const Size::Atom& atom) {
  if (const auto known = atoms_.find(atom.digest); known != atoms_.end()) return known->second;
  if (atom.kind == Size::Atom::Kind::kSymbol) fail("no input or step gives the size '{}'", atom.name);
  int64_t result = registerOf(atom.operands.front());
  if (atom.kind == Size::Atom::Kind::kPositivePart) result = emit(kMax, result, emit(kNumber, 0));
  for (const Size& operand : std::span(atom.operands).subspan(1))
    result = emit(atom.kind == Size::Atom::Kind::kQuotient ? kDivide : kBroadcast, result, registerOf(operand));
  return atoms_[atom.digest] = result;
}

// NOLINTEND(misc-no-recursion)

}  // namespace poprt::program
