#include "runtime/simulator/fitted.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::simulator {

Fitted Fitted::with(const std::map<std::string, double>& values) {
  constexpr double kMostFactor = 100;  // Keeps each count of cycles far from overflowing.
  const auto nameOfEntry = [](const auto& entry) { return entry.first; };
  Fitted fitted;
  for (const auto& [name, value] : values) {
    const auto* entry = std::ranges::find(kFittedNames, name, nameOfEntry);
    if (entry == kFittedNames.end())
      fail("the simulator has no constant '{}'; it has {}", name, join(kFittedNames, ", ", nameOfEntry));
    double& usual = fitted.*entry->second;
    const bool isNear = value >= usual / kMostFactor && value <= usual * kMostFactor;
    if (!isNear) fail("the constant {} must be within a factor of {} of {}, not {}", name, kMostFactor, usual, value);
    usual = value;
  }
  return fitted;
}

}  // namespace poprt::simulator
