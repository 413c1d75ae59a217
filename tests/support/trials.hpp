// How much the property tests do. Sanitized code is some 25 times slower, so CI asks it for a sample.
#pragma once

#include <cstdlib>

namespace poprt::test {

inline bool onlyASampleRuns() { return std::getenv("POPRT_SAMPLE_TESTS") != nullptr; }

/// How many of this many seeded trials to run.
inline int trialsOf(int count) { return onlyASampleRuns() ? (count + 4) / 5 : count; }

}  // namespace poprt::test
