#include "runtime/program/size_program.hpp"

#include <utility>

namespace poprt::program {
namespace {

using enum SizeProgram::Operation;

int64_t registerAt(Dimensions registers, int64_t index) {
  if (index < 0 || index >= std::ssize(registers)) fail("the size program has no register {}", index);
  return registers[index];
}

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

}  // namespace

Shape SizeProgram::run(std::span<const Shape> inputShapes) const {
  Shape registers;
  registers.reserve(instructions.size());
  for (const Instruction& instruction : instructions)
    registers.push_back(execute(instruction, inputShapes, registers).number());
  return registers;
}

void SizeProgram::checkRequirements(Dimensions registers) const {
  for (const Requirement& requirement : requirements) {
    if (lookUp(requirement.margin, registers) < 0) fail("{}", requirement.message);
  }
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
  for (int64_t input = 0; input < std::ssize(inputs); ++input) {
    for (int64_t axis = 0; axis < std::ssize(inputs[input]); ++axis) {
      const Size size = inputs[input].at(axis);
      const Size::Atom* symbol = size.asAtom();
      if (symbol != nullptr && !atoms_.contains(symbol->digest)) atoms_[symbol->digest] = emit(kInputAxis, input, axis);
    }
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
  if (atom.kind == Size::Atom::Kind::kSymbol) fail("no input has an axis of size '{}'", atom.name);
  int64_t result = registerOf(atom.operands.front());
  if (atom.kind == Size::Atom::Kind::kPositivePart) result = emit(kMax, result, emit(kNumber, 0));
  for (const Size& operand : std::span(atom.operands).subspan(1))
    result = emit(atom.kind == Size::Atom::Kind::kQuotient ? kDivide : kBroadcast, result, registerOf(operand));
  return atoms_[atom.digest] = result;
}

// NOLINTEND(misc-no-recursion)

}  // namespace poprt::program
