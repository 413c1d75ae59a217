#include "runtime/program/strings.hpp"

namespace poprt::program {
namespace {

void expectText(const TensorType& type) {
  if (type.element != DataType::U8 || type.rank() != 1) fail("{} is not a text", toString(type));
}

void expectStrings(const TensorType& type) {
  if (type.element != DataType::STRING) fail("it takes strings, not {}", toString(type));
}

/// Checks the first two of this many operands, and returns the strings' shape.
const Sizes& shapeOfStrings(OperandTypes operands, std::size_t count) {
  if (operands.size() != count) fail("expected {} operands, but got {}", count, operands.size());
  expectText(operands[0]);
  expectStrings(operands[1]);
  return operands[1].shape;
}

void expectOneShape(OperandTypes operands) {
  for (const TensorType& operand : operands) {
    if (!mayBeEqual(operand.shape, operands[0].shape))
      fail("cannot pair {} with {}", toString(operands[0]), toString(operand));
  }
}

}  // namespace

StringSpan StringSpan::append(std::string& text, std::string_view string) {
  if (text.size() + string.size() > kMaxTextBytes) fail("the strings are past the limit of {} bytes", kMaxTextBytes);
  const StringSpan span{.length = static_cast<uint32_t>(string.size()), .offset = static_cast<uint32_t>(text.size())};
  text += string;
  return span;
}

TensorType FindStrings::infer(OperandTypes operands) const {
  const Sizes& shape = shapeOfStrings(operands, 4);
  shapeOfStrings(operands.subspan(2), 2);
  return {DataType::S64, shape};
}

TensorType EqualStrings::infer(OperandTypes operands) const {
  const Sizes& shape = shapeOfStrings(operands, 3);
  expectStrings(operands[2]);
  expectOneShape(operands.subspan(1));
  return {DataType::BOOL, shape};
}

TensorType MatchStrings::infer(OperandTypes operands) const { return {DataType::BOOL, shapeOfStrings(operands, 2)}; }

TensorType SplitStrings::infer(OperandTypes operands) const {
  const bool takesOne = method == kIntoMatches || method == kAtDelimiter;
  if (!takesOne && method != kAtWhitespace && method != kAtSeparators) fail("unknown method '{}'", method);
  if (takesOne && (patterns.size() != 1 || patterns[0].empty())) fail("method '{}' takes one pattern", method);
  if (shortest < 1) fail("the shortest piece must have a character");
  if (operands.size() != 3) return {DataType::S64, shapeOfStrings(operands, 2)};
  Sizes shape = shapeOfStrings(operands, 3);
  if (operands[2] != TensorType{DataType::STRING}) fail("{} is not one string", toString(operands[2]));
  shape.push_back(width);
  return {DataType::STRING, shape};
}

TensorType SpellStrings::infer(OperandTypes operands) const {
  if (operands.size() < 2) fail("expected a text and a source");
  expectText(operands[0]);
  expectOneShape(operands.subspan(1));
  for (const TensorType& source : operands.subspan(1)) {
    if (source.element != DataType::STRING) withElementType(source.element, []<typename T>() {});
  }
  return measures ? TensorType{DataType::S64, operands[1].shape} : TensorType{DataType::U8, {bytes}};
}

TensorType ParseStrings::infer(OperandTypes operands) const {
  if (element != DataType::F64 && element != DataType::S64 && element != DataType::U64)
    fail("strings are not parsed as {}", popef::toString(element));
  return {element, shapeOfStrings(operands, 2)};
}

}  // namespace poprt::program
