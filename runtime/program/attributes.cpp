#include "runtime/program/attributes.hpp"

#include <algorithm>
#include <array>

#include "runtime/base/text.hpp"

namespace poprt::program {
namespace {

// In the order of the enumeration.
constexpr auto kReductionNames =
    std::to_array<std::string_view>({"sum", "mean", "product", "max", "min", "arg_max", "arg_min"});

std::string print(bool value) { return value ? "true" : "false"; }
std::string print(int64_t value) { return std::to_string(value); }
std::string print(float value) { return formatted("{}", value); }  // The shortest text that reads back exactly.
std::string print(const Shape& value) { return toString(value); }
std::string print(const Size& value) { return toString(value); }
std::string print(const Sizes& value) { return toString(value); }
std::string print(const Expression& value) { return toString(value); }
std::string print(DataType value) { return popef::toString(value); }
std::string print(Reduction value) { return std::string(kReductionNames.at(static_cast<std::size_t>(value))); }
std::string print(std::optional<Opcode> value) { return std::string(value ? nameOf(*value) : "none"); }

/// Users' text, with %XX for any byte that could be taken for a separator.
std::string print(const std::string& value) {
  return join(value, "", [](char byte) {
    const bool plain = byte > ' ' && byte <= '~' && byte != '%' && byte != ';' && byte != '=';
    return plain ? std::string(1, byte) : formatted("%{:02x}", static_cast<unsigned char>(byte));
  });
}
std::string print(const std::vector<std::string>& value) {
  return join(value, "", [](const std::string& item) { return print(item) + ';'; });
}
std::string print(const std::vector<float>& value) {
  return '[' + join(value, ",", [](float item) { return print(item); }) + ']';
}

// In the order of plugin::Attribute's alternatives.
constexpr auto kKindNames = std::to_array<std::string_view>({"int", "float", "string", "ints", "floats"});

/// For example "alpha=float=0.1;axes=ints=[1,2]".
std::string print(const plugin::Attributes& value) {
  return join(value, ";", [](const auto& entry) {
    return formatted("{}={}={}", print(entry.first), kKindNames.at(entry.second.index()),
                     std::visit([](const auto& chosen) { return print(chosen); }, entry.second));
  });
}

template <typename Number>
void parse(std::string_view text, Number& value) {
  const auto number = parseNumber<Number>(text);
  if (!number) fail("'{}' is not a number", text);
  value = *number;
}

/// A number, or "$" and a register of the size program.
void parse(std::string_view text, Size& value) {
  int64_t number = 0;
  parse(text.substr(text.starts_with('$') ? 1 : 0), number);
  value = text.starts_with('$') ? Size::symbol(number) : number;
}

void parse(std::string_view text, bool& value) {
  if (text != "true" && text != "false") fail("'{}' is neither true nor false", text);
  value = text == "true";
}

template <typename Number>
void parse(std::string_view text, std::vector<Number>& value) {
  if (!text.starts_with('[') || !text.ends_with(']')) fail("'{}' is not a list", text);
  value.clear();
  for (const std::string_view item : split(text.substr(1, text.size() - 2), ',')) parse(item, value.emplace_back());
}

void parse(std::string_view text, Sizes& value) {
  std::vector<Size> sizes;
  parse(text, sizes);
  value = {};
  for (const Size& size : sizes) value.push_back(size);
}

void parse(std::string_view text, Expression& value) { value = parseExpression(text); }

void parse(std::string_view text, DataType& value) { value = dataTypeNamed(text); }

void parse(std::string_view text, Reduction& value) {
  const auto* found = std::ranges::find(kReductionNames, text);
  if (found == kReductionNames.end()) fail("unknown reduction '{}'", text);
  value = static_cast<Reduction>(found - kReductionNames.begin());
}

void parse(std::string_view text, std::optional<Opcode>& value) {
  value = text == "none" ? std::nullopt : std::optional(opcodeNamed(text));
}

void parse(std::string_view text, std::string& value) {
  value.clear();
  for (std::size_t position = 0; position < text.size(); ++position) {
    auto byte = static_cast<unsigned char>(text[position]);
    if (byte == '%') {
      const std::string_view digits = text.substr(position + 1, 2);
      const char* end = std::to_address(digits.end());
      if (digits.size() < 2 || std::from_chars(end - 2, end, byte, 16).ptr != end) fail("'{}' has a bad escape", text);
      position += 2;
    }
    value += static_cast<char>(byte);
  }
}

void parse(std::string_view text, std::vector<std::string>& value) {
  value.clear();
  for (const std::string_view item : split(text, ';')) parse(item, value.emplace_back());
  if (!value.empty()) value.pop_back();  // What follows the last item's semicolon.
}

void parse(std::string_view text, plugin::Attributes& value) {
  const std::array<plugin::Attribute, kKindNames.size()> ofEachKind = {int64_t{0}, 0.0F, std::string(), Shape(),
                                                                       std::vector<float>()};
  for (const std::string_view entry : split(text, ';')) {
    const std::vector<std::string_view> parts = split(entry, '=');
    const auto* kind = parts.size() == 3 ? std::ranges::find(kKindNames, parts[1]) : kKindNames.end();
    if (kind == kKindNames.end()) fail("'{}' is not an attribute", entry);
    std::string name;
    parse(parts[0], name);
    std::visit([&](auto& chosen) { parse(parts[2], chosen); }, value[name] = ofEachKind.at(kind - kKindNames.begin()));
  }
}

void forEachAttribute(Primitive& primitive, auto action) {
  std::visit([&](auto& chosen) { chosen.describe(action); }, primitive);
}

std::vector<Attribute> allAttributes(Primitive& primitive) {
  std::vector<Attribute> attributes;
  forEachAttribute(primitive,
                   [&](const char* name, const auto& value) { attributes.emplace_back(name, print(value)); });
  return attributes;
}

template <std::size_t kIndex = 0>
Primitive defaultPrimitive(std::string_view name) {
  if constexpr (kIndex == std::variant_size_v<Primitive>) {
    fail("unknown primitive '{}'", name);
  } else {
    using Candidate = std::variant_alternative_t<kIndex, Primitive>;
    return name == Candidate::kName ? Candidate() : defaultPrimitive<kIndex + 1>(name);
  }
}

}  // namespace

std::vector<Attribute> attributesOf(Primitive primitive) {
  Primitive plain = defaultPrimitive(nameOf(primitive));
  const std::vector<Attribute> defaults = allAttributes(plain);
  std::vector<Attribute> changed;
  for (std::size_t index = 0; Attribute& attribute : allAttributes(primitive)) {
    if (attribute.value != defaults[index++].value) changed.push_back(std::move(attribute));
  }
  return changed;
}

bool hasOpenSizes(const Primitive& primitive) {
  bool isOpen = false;
  // Only reading, though `describe` also serves writers.
  forEachAttribute(const_cast<Primitive&>(primitive), [&]<typename T>(const char* /*name*/, const T& value) {
    if constexpr (std::is_same_v<T, Size> || std::is_same_v<T, Sizes>) isOpen = isOpen || !value.isFixed();
  });
  return isOpen;
}

void replaceOpenSizes(Primitive& primitive, const std::function<Size(const Size&)>& replace) {
  forEachAttribute(primitive, [&]<typename T>(const char* /*name*/, T& value) {
    if constexpr (std::is_same_v<T, Size>) {
      if (!value.isFixed()) value = replace(value);
    } else if constexpr (std::is_same_v<T, Sizes>) {
      for (int64_t axis = 0; !value.isFixed() && axis < std::ssize(value); ++axis)
        value.set(axis, replace(value.at(axis)));
    }
  });
}

std::string identityOf(Primitive primitive) {
  std::string text(nameOf(primitive));
  forEachAttribute(primitive, [&](const char* /*name*/, const auto& value) { text += ' ' + print(value); });
  return text;
}

std::string describeCode(Primitive primitive) {
  // The scale of a float8 product is data, so calibration changes no plan.
  if (Epilogue* epilogue = epilogueOf(primitive)) epilogue->scale = 1;
  std::string text(nameOf(primitive));
  for (const auto& [name, value] : attributesOf(std::move(primitive))) text += formatted(" {}={}", name, value);
  return text;
}

Primitive makePrimitive(std::string_view name, std::span<const Attribute> attributes) {
  Primitive primitive = defaultPrimitive(name);
  for (const Attribute& attribute : attributes) {
    bool known = false;
    forEachAttribute(primitive, [&](const char* candidate, auto& value) {
      if (attribute.name != candidate) return;
      parse(attribute.value, value);
      known = true;
    });
    if (!known) fail("{} has no attribute '{}'", name, attribute.name);
  }
  return primitive;
}

}  // namespace poprt::program
