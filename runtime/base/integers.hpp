#pragma once

#include <cstdint>

namespace poprt {

/// For a `value` that is not negative and a positive `divisor`.
constexpr int64_t ceilDiv(int64_t value, int64_t divisor) { return value / divisor + (value % divisor > 0 ? 1 : 0); }

constexpr int64_t roundUp(int64_t value, int64_t multiple) { return ceilDiv(value, multiple) * multiple; }

}  // namespace poprt
