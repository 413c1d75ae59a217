#pragma once

#include <hwy/targets.h>

#include "tests/support/tensors.hpp"
#include "tests/support/trials.hpp"

namespace poprt::test {

/// Runs seeded trials on each instruction set that both the build and this machine have.
inline void onEachTarget(int trials, const std::function<void(Random&)>& trial) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (int seed = 0; seed < trialsOf(trials) && !testing::Test::HasFailure(); ++seed) {
      SCOPED_TRACE(formatted("{}, seed {}", hwy::TargetName(target), seed));
      Random random(seed);
      trial(random);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace poprt::test
