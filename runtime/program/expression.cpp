#include "runtime/program/expression.hpp"

#include <algorithm>
#include <array>

#include "runtime/base/text.hpp"

namespace poprt::program {
namespace {

bool isAny(DataType /*type*/) { return true; }
bool hasBits(DataType type) { return !isFloat(type); }
bool isFloat32(DataType type) { return type == DataType::F32; }
bool isComputedAsFloat32(DataType type) { return computeType(type) == DataType::F32; }
bool isNumber(DataType type) { return type != DataType::BOOL; }

struct OpcodeFacts {
  Opcode opcode;
  std::string_view name;
  std::size_t arity;
  bool (*accepts)(DataType);
  bool givesBool = false;
};

constexpr auto kOpcodes = std::to_array<OpcodeFacts>({
    {Opcode::kCast, "cast", 1, isAny},
    {Opcode::kNegate, "negate", 1, isNumber},
    {Opcode::kAbs, "abs", 1, isNumber},
    {Opcode::kSign, "sign", 1, isNumber},
    {Opcode::kNot, "not", 1, hasBits},
    {Opcode::kIsNan, "is_nan", 1, isFloat, true},
    {Opcode::kFloor, "floor", 1, isFloat},
    {Opcode::kCeil, "ceil", 1, isFloat},
    {Opcode::kRound, "round", 1, isFloat},
    {Opcode::kRoundToHalf, "round_to_half", 1, isFloat32},
    {Opcode::kSqrt, "sqrt", 1, isFloat},
    {Opcode::kExp, "exp", 1, isFloat},
    {Opcode::kLog, "log", 1, isFloat},
    {Opcode::kLog1p, "log1p", 1, isFloat},
    {Opcode::kSin, "sin", 1, isFloat},
    {Opcode::kCos, "cos", 1, isFloat},
    {Opcode::kTanh, "tanh", 1, isFloat},
    {Opcode::kTan, "tan", 1, isFloat},
    {Opcode::kAsin, "asin", 1, isFloat},
    {Opcode::kAcos, "acos", 1, isFloat},
    {Opcode::kAtan, "atan", 1, isFloat},
    {Opcode::kSinh, "sinh", 1, isFloat},
    {Opcode::kCosh, "cosh", 1, isFloat},
    {Opcode::kAsinh, "asinh", 1, isFloat},
    {Opcode::kAcosh, "acosh", 1, isFloat},
    {Opcode::kAtanh, "atanh", 1, isFloat},
    {Opcode::kErf, "erf", 1, isFloat},
    {Opcode::kSigmoid, "sigmoid", 1, isFloat},
    {Opcode::kGelu, "gelu", 1, isFloat},
    {Opcode::kAdd, "add", 2, isNumber},
    {Opcode::kSubtract, "subtract", 2, isNumber},
    {Opcode::kMultiply, "multiply", 2, isNumber},
    {Opcode::kDivide, "divide", 2, isNumber},
    {Opcode::kRemainder, "remainder", 2, isNumber},
    {Opcode::kPower, "power", 2, isNumber},
    {Opcode::kMin, "min", 2, isNumber},
    {Opcode::kMax, "max", 2, isNumber},
    {Opcode::kEqual, "equal", 2, isAny, true},
    {Opcode::kLess, "less", 2, isNumber, true},
    {Opcode::kLessOrEqual, "less_or_equal", 2, isNumber, true},
    {Opcode::kAnd, "and", 2, hasBits},
    {Opcode::kOr, "or", 2, hasBits},
    {Opcode::kXor, "xor", 2, hasBits},
    {Opcode::kShiftLeft, "shift_left", 2, isInteger},
    {Opcode::kShiftRight, "shift_right", 2, isInteger},
    {Opcode::kQuantize, "quantize", 2, isComputedAsFloat32},
    {Opcode::kToLevels, "to_levels", 3, isComputedAsFloat32},
    {Opcode::kWrapIndex, "wrap_index", 2, isIndex},
    {Opcode::kSelect, "select", 3, isAny},
});

const OpcodeFacts& factsOf(Opcode opcode) { return *std::ranges::find(kOpcodes, opcode, &OpcodeFacts::opcode); }

DataType resultType(const Instruction& instruction, std::span<const DataType> earlier) {
  const OpcodeFacts& facts = factsOf(instruction.opcode);
  if (instruction.arguments.size() != facts.arity) fail("{} takes {} arguments", facts.name, facts.arity);
  std::vector<DataType> types;
  for (const int argument : instruction.arguments) {
    if (argument < 0 || argument >= std::ssize(earlier)) fail("{} reads undefined value {}", facts.name, argument);
    types.push_back(earlier[argument]);
  }
  const DataType type = types.back();
  std::vector expected(facts.arity, type);
  if (instruction.opcode == Opcode::kSelect) expected.front() = DataType::BOOL;
  const bool casts = instruction.opcode == Opcode::kCast;
  const bool narrowIsMisused =
      (isNarrow(type) || (casts && isNarrow(instruction.castTo))) &&
      (!casts || type == instruction.castTo || wideTypeOf(type) != wideTypeOf(instruction.castTo));
  const bool hasStrings = type == DataType::STRING || instruction.castTo == DataType::STRING;
  if (types != expected || !facts.accepts(type) || narrowIsMisused || hasStrings) {
    fail("{} does not take {}", facts.name, join(types, " and ", [](DataType t) { return popef::toString(t); }));
  }
  if (casts) return instruction.castTo;
  if (instruction.opcode == Opcode::kQuantize) return kFloat8;
  if (instruction.opcode == Opcode::kToLevels) return DataType::U8;
  return facts.givesBool ? DataType::BOOL : type;
}

Instruction parseInstruction(std::string_view text) {
  const std::size_t open = text.find('(');
  if (open == std::string_view::npos || !text.ends_with(')')) fail("malformed instruction '{}'", text);
  const std::string_view name = text.substr(0, open);
  constexpr std::string_view kCast = "cast.";
  Instruction instruction{.opcode = name.starts_with(kCast) ? Opcode::kCast : opcodeNamed(name)};
  if (name.starts_with(kCast)) instruction.castTo = dataTypeNamed(name.substr(kCast.size()));
  for (const std::string_view argument : split(text.substr(open + 1, text.size() - open - 2), ',')) {
    instruction.arguments.push_back(parseNumber<int>(argument).value_or(-1));
  }
  return instruction;
}

}  // namespace

std::string_view nameOf(Opcode opcode) { return factsOf(opcode).name; }

Opcode opcodeNamed(std::string_view name) {
  const auto* facts = std::ranges::find(kOpcodes, name, &OpcodeFacts::name);
  if (facts == kOpcodes.end()) fail("unknown operation '{}'", name);
  return facts->opcode;
}

std::vector<DataType> valueTypes(const Expression& expression, std::span<const TensorType> operands, int mostValues) {
  if (expression.empty() || std::ssize(operands) + std::ssize(expression) > mostValues) {
    fail("an expression needs at least one instruction, and at most {} values", mostValues);
  }
  std::vector<DataType> types;
  for (const TensorType& operand : operands) types.push_back(operand.element);
  for (const Instruction& instruction : expression) types.push_back(resultType(instruction, types));
  return types;
}

std::string toString(const Expression& expression) {
  return join(expression, ";", [](const Instruction& instruction) {
    std::string text(nameOf(instruction.opcode));
    if (instruction.opcode == Opcode::kCast) text += '.' + popef::toString(instruction.castTo);
    return text + '(' + join(instruction.arguments, ",", [](int value) { return std::to_string(value); }) + ')';
  });
}

Expression parseExpression(std::string_view text) {
  Expression expression;
  for (const std::string_view instruction : split(text, ';')) expression.push_back(parseInstruction(instruction));
  return expression;
}

}  // namespace poprt::program
