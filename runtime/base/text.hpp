// Small helpers for building and reading text.
#pragma once

#include <charconv>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace poprt {

template <typename Range, typename ToText = std::identity>
std::string join(const Range& items, std::string_view separator, ToText toText = {}) {
  std::string text;
  for (std::string_view before; const auto& item : items) {
    text += std::exchange(before, separator);
    text += std::invoke(toText, item);
  }
  return text;
}

/// An empty text has no parts.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t begin = 0; !text.empty() && begin <= text.size();) {
    const std::size_t end = std::min(text.find(separator, begin), text.size());
    parts.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return parts;
}

/// A user's name for something, as messages show it.
inline std::string inQuotes(std::string_view name) { return std::string("'").append(name).append("'"); }

/// A text that a shell reads as one word.
inline std::string asShellWord(std::string_view text) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-=,./:";
  if (text.find_first_not_of(kPlain) == std::string_view::npos) return std::string(text);
  return inQuotes(join(split(text, '\''), R"('\'')"));
}

/// Escapes control characters, so that a name from a model cannot break a line or steer a terminal.
inline std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    result += code < ' ' || code == 0x7f ? std::string{'\\', 'x', kDigits[code / 16], kDigits[code % 16]}
                                         : std::string{character};
  }
  return result;
}

/// Nothing unless the whole text is a number that fits in T.
template <typename T>
std::optional<T> parseNumber(std::string_view text) {
  T value{};
  const char* end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, value);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

}  // namespace poprt
