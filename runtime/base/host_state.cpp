#include "runtime/base/host_state.hpp"

#include <xmmintrin.h>

#include <cfenv>

namespace poprt::base {

// All of our arithmetic is SSE or AVX, which MXCSR controls. With the exceptions masked, its other bits are 0 by
// default. glibc rounds the numbers that it parses as the x87 unit says, which fesetround sets too.
StandardFloatMode::StandardFloatMode() : previous_(_mm_getcsr()), previousRounding_(std::fegetround()) {
  if (previousRounding_ != FE_TONEAREST) std::fesetround(FE_TONEAREST);
  _mm_setcsr(_MM_MASK_MASK);
}

StandardFloatMode::~StandardFloatMode() {
  if (previousRounding_ != FE_TONEAREST) std::fesetround(previousRounding_);
  _mm_setcsr(previous_);
}

StandardLocale::StandardLocale() {
  static auto* const kC = ::newlocale(LC_ALL_MASK, "C", nullptr);
  previous_ = ::uselocale(kC);
}

StandardLocale::~StandardLocale() { ::uselocale(previous_); }

}  // namespace poprt::base
