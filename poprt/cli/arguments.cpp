#include "poprt/cli/arguments.hpp"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "poprt/cli/formats/npy.hpp"
#include "poprt/compiler/options/option_fields.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {
namespace {

using formats::Literal;
using formats::parseLiteral;

const std::string& wordOf(const Literal& literal) {
  if (literal.kind != Literal::Kind::kWord) fail("expected a single value");
  return literal.text;
}

void assign(const Literal& literal, std::string& field) { field = wordOf(literal); }

void assign(const Literal& literal, bool& field) {
  const std::optional<bool> truth = parseTruth(wordOf(literal));
  if (!truth) fail("'{}' is neither true nor false", literal.text);
  field = *truth;
}

template <typename Number>
  requires std::is_arithmetic_v<Number>
void assign(const Literal& literal, Number& field) {
  const auto number = parseNumber<Number>(wordOf(literal));
  if (!number) fail("'{}' is not a {}number in range", literal.text, std::is_integral_v<Number> ? "whole " : "");
  field = *number;
}

template <typename T>
void assign(const Literal& literal, std::vector<T>& field) {
  if (literal.kind != Literal::Kind::kList) fail("expected a list");
  field.clear();
  for (const Literal& item : literal.items) assign(item, field.emplace_back());
}

template <typename T>
void assign(const Literal& literal, std::map<std::string, T>& field) {
  if (literal.kind != Literal::Kind::kDictionary) fail("expected a dictionary, such as {{'key':'value'}}");
  for (std::size_t index = 0; index < literal.keys.size(); ++index) {
    assign(literal.items[index], field[literal.keys[index]]);
  }
}

/// On the command line, a text needs no quotes and a list no brackets.
template <typename T>
void assignFromText(std::string_view text, T& field) {
  if constexpr (std::is_same_v<T, std::string>) {
    field = text;
  } else if constexpr (requires { field.emplace_back(); }) {
    assign(parseLiteral(text.starts_with('[') || text.starts_with('(') ? std::string(text) : formatted("[{}]", text)),
           field);
  } else {
    assign(parseLiteral(text), field);
  }
}

template <typename T>
void assignFromFlag(const Literal& value, T& field) {
  if (value.kind == Literal::Kind::kWord) return assignFromText(value.text, field);
  assign(value, field);
}

void asUsage(std::string_view what, const auto& read) {
  try {
    read();
  } catch (const Error& error) {
    throw UsageError(formatted("{}: {}", what, error.what()));
  }
}

std::optional<compiler::BoundInput> parseScalar(const std::string& text) {
  const auto scalar = [](popef::DataType type, auto value) {
    return compiler::BoundInput{{type, {}}, std::string(reinterpret_cast<const char*>(&value), sizeof(value))};
  };
  if (const auto whole = parseNumber<int64_t>(text)) return scalar(popef::DataType::S64, *whole);
  if (const auto truth = parseTruth(text)) return scalar(popef::DataType::S64, int64_t{*truth});
  const auto real = parseNumber<double>(text);
  // A float64 would round a whole number that is past int64's range, and then pass for exact.
  if (real && text.find_first_not_of("-0123456789") == std::string::npos)
    throw UsageError(formatted("--bind: {} is past the range of int64; give it in a .npy file", text));
  return real ? std::optional(scalar(popef::DataType::F64, *real)) : std::nullopt;
}

compiler::BoundInput readTensor(const std::string& path) {
  const formats::Array array = formats::readNpy(path);
  return {array.info, std::string(array.data.text())};
}

/// A tensor's name may hold equals signs. Numbers hold none, and a file's name is the longest that exists.
std::size_t findSeparator(const std::string& item, std::string_view flag) {
  if (flag == "--input_shape" || flag == "--dim" || flag == "--fp8_input_range") return item.rfind('=');
  if (flag == "--input" || flag == "--bind" || flag == "--calibrate" || flag == "--expected") {
    for (std::size_t sign = item.find('=', 1); sign != std::string::npos; sign = item.find('=', sign + 1)) {
      if (std::error_code ignored; std::filesystem::exists(item.substr(sign + 1), ignored)) return sign;
    }
  }
  if (flag == "--bind" && parseScalar(item.substr(item.rfind('=') + 1))) return item.rfind('=');
  return item.find('=');
}

}  // namespace

std::optional<bool> parseTruth(std::string word) {
  std::ranges::transform(word, word.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return std::nullopt;
}

Assignments parseAssignments(const std::vector<std::string>& items, std::string_view flag) {
  Assignments assignments;
  asUsage(flag, [&] {
    for (const std::string& item : items) {
      const std::size_t sign = findSeparator(item, flag);
      if (sign == 0 || sign == std::string::npos) fail("'{}' is not of the form NAME=VALUE", item);
      const std::string name = item.substr(0, sign);
      if (!assignments.emplace(name, Literal{.text = item.substr(sign + 1)}).second) fail("'{}' is given twice", name);
    }
  });
  return assignments;
}

std::map<std::string, std::string> wordsOf(const Assignments& assignments, std::string_view flag) {
  std::map<std::string, std::string> words;
  for (const auto& [name, value] : assignments)
    asUsage(formatted("{} {}", flag, name), [&] { words[name] = wordOf(value); });
  return words;
}

std::vector<int64_t> parseSizes(const Literal& value, std::string_view flag) {
  std::vector<int64_t> sizes;
  asUsage(flag, [&] {
    assignFromFlag(value, sizes);
    for (const int64_t size : sizes) {
      if (size < 0) fail("a size cannot be {}", size);
    }
  });
  return sizes;
}

std::map<std::string, compiler::BoundInput> readTensors(const Assignments& files, std::string_view flag) {
  std::map<std::string, compiler::BoundInput> tensors;
  for (const auto& [name, path] : wordsOf(files, flag)) tensors[name] = readTensor(path);
  return tensors;
}

std::map<std::string, compiler::BoundInput> readBindings(const Assignments& values) {
  std::map<std::string, compiler::BoundInput> tensors;
  for (const auto& [name, text] : wordsOf(values, "--bind")) {
    const std::optional<compiler::BoundInput> scalar = parseScalar(text);
    tensors[name] = scalar ? *scalar : readTensor(text);
  }
  return tensors;
}

bool isOnnxFile(const std::string& path) {
  return ::strcasecmp(std::filesystem::path(path).extension().c_str(), ".onnx") == 0;
}

void setOption(compiler::CompilerOptions& options, const std::string& key, const Literal& value) {
  bool known = false;
  compiler::forEachOptionField([&](const compiler::OptionField& field, auto member) {
    if (key == field.name && key != field.key) throw UsageError(formatted("spell '{}' as '{}'", key, field.key));
    if (key != field.key) return;
    known = true;
    asUsage("--compiler_options " + key, [&] { assignFromFlag(value, options.*member); });
  });
  if (!known) throw UsageError(formatted("--compiler_options: unknown option '{}'", key));
}

}  // namespace poprt::cli
