// Comparing, spelling and parsing strings.
#include "runtime/cpu/kernels/strings.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <utf8proc.h>

#include "runtime/base/text.hpp"

namespace poprt::kernels {
namespace {

template <typename T>
std::string spellNumber(T number) {
  if constexpr (std::is_floating_point_v<T>) {
    // ONNX names the special values. Eight digits are ONNX Runtime's choice.
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
    return formatted("{:.8g}", static_cast<double>(number));
  } else {
    return std::to_string(+number);
  }
}

/// Gives the new strings to `write`, a part at a time.
class Speller {
 public:
  Speller(const program::SpellStrings& spell, OperandTypes operands)
      : spell_(spell), operands_(operands.begin(), operands.end()), textBytes_(operands[0].count()) {}

  void spell(const Buffers& buffers, int64_t index, const auto& write) const {
    for (std::size_t source = 1; source < operands_.size(); ++source) {
      if (operands_[source].element == DataType::STRING) {
        writeInCase(StringOperand(buffers, textBytes_, source)[index], write);
      } else {
        write(program::withElementType(operands_[source].element,
                                       [&]<typename T>() { return spellNumber(buffers.operand<T>(source)[index]); }));
      }
    }
  }

 private:
  void writeInCase(std::string_view string, const auto& write) const {
    if (!spell_.lowersCase && !spell_.raisesCase) return write(string);
    if (isAscii(string)) {
      const char first = spell_.lowersCase ? 'A' : 'a';
      std::string changed(string);
      for (char& letter : changed) letter = letter >= first && letter < first + 26 ? letter ^ ('a' - 'A') : letter;
      return write(changed);
    }
    forEachCharacter(string, [&](int32_t character) {
      // utf8proc alone gives the sharp s a capital.
      constexpr int32_t kSharpS = 0xdf;
      if (spell_.lowersCase) character = utf8proc_tolower(character);
      if (spell_.raisesCase && character != kSharpS) character = utf8proc_toupper(character);
      std::array<char, 4> bytes{};
      write(std::string_view(bytes.data(), utf8proc_encode_char(character, reinterpret_cast<uint8_t*>(bytes.data()))));
    });
  }

  program::SpellStrings spell_;
  std::vector<TensorType> operands_;
  int64_t textBytes_;
};

/// An integer may have a fraction or an exponent, and is then rounded towards zero.
template <typename T>
T parseString(std::string_view string) {
  std::string_view digits = string.substr(std::min(string.find_first_not_of(" \t\r\n"), string.size()));
  digits = digits.substr(0, digits.find_last_not_of(" \t\r\n") + 1);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  if (const std::optional<T> number = parseNumber<T>(digits)) return *number;
  using Limits = std::numeric_limits<T>;
  const double number = parseNumber<double>(digits).value_or(NAN);
  if (number > static_cast<double>(Limits::lowest()) && number < static_cast<double>(Limits::max()))
    return static_cast<T>(number);
  constexpr std::size_t kMostShown = 64;
  fail("'{}' is not a number of that type", printable(string.substr(0, kMostShown)));
}

template <typename T>
Kernel parsingKernel(OperandTypes operands) {
  return forEachString(operands, [](const Buffers& buffers, const StringOperand& strings, int64_t index) {
    buffers.result<T>()[index] = parseString<T>(strings[index]);
  });
}

}  // namespace

void forEachCharacter(std::string_view string, const std::function<void(int32_t)>& visit) {
  while (!string.empty()) {
    int32_t character = 0;
    const auto bytes =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(string.data()), std::ssize(string), &character);
    if (bytes < 0) fail("a string is not UTF-8");
    visit(character);
    string.remove_prefix(bytes);
  }
}

Kernel prepare(const program::EqualStrings& /*equal*/, OperandTypes operands, const TensorType& /*result*/) {
  return forEachString(
      operands, [textBytes = operands[0].count()](const Buffers& buffers, const StringOperand& strings, int64_t index) {
        buffers.result<bool>()[index] = strings[index] == StringOperand(buffers, textBytes, 2)[index];
      });
}

Kernel prepare(const program::SpellStrings& spell, OperandTypes operands, const TensorType& result) {
  return {[speller = Speller(spell, operands), measures = spell.measures, count = operands[1].count(),
           size = result.count()](const Buffers& buffers) {
    if (measures) {
      return base::parallelForRanges(count, base::grainFor(256), [&](int64_t begin, int64_t end, int) {
        for (int64_t index = begin; index < end; ++index) {
          int64_t& length = buffers.result<int64_t>()[index] = 0;
          speller.spell(buffers, index, [&](std::string_view part) { length += std::ssize(part); });
        }
      });
    }
    int64_t written = 0;
    for (int64_t index = 0; index < count; ++index) {
      speller.spell(buffers, index, [&](std::string_view part) {
        if (written + std::ssize(part) <= size) std::ranges::copy(part, buffers.result<char>() + written);
        written += std::ssize(part);
      });
    }
    if (written != size) fail("the strings take {} bytes, not {}", written, size);
  }};
}

Kernel prepare(const program::ParseStrings& parse, OperandTypes operands, const TensorType& /*result*/) {
  if (parse.element == DataType::F64) return parsingKernel<double>(operands);
  return parse.element == DataType::S64 ? parsingKernel<int64_t>(operands) : parsingKernel<uint64_t>(operands);
}

}  // namespace poprt::kernels
