// Reads CompilerOptions::customPatterns.
#pragma once

#include <array>
#include <string_view>

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::compiler::inline options {

constexpr std::string_view kPadConvChannel = "PadConvChannel";
constexpr std::string_view kInPlace = "InPlace";
constexpr std::string_view kDynamicLookup = "DynamicLookup";
constexpr std::array kBuiltInPatterns = {kPadConvChannel, kInPlace, kDynamicLookup};

inline std::string_view patternNameIn(std::string_view entry) { return entry.substr(0, entry.find(':')); }

/// As in PopRT, any value but 1, true and True switches a pattern off.
inline bool patternIsOn(const CompilerOptions& options, std::string_view name, bool byDefault) {
  bool on = byDefault;
  for (const std::string_view entry : options.customPatterns) {
    if (patternNameIn(entry) != name) continue;
    const std::string_view value = entry.substr(name.size());
    on = value.empty() || value == ":1" || value == ":true" || value == ":True";
  }
  return on;
}

}  // namespace poprt::compiler::inline options
