#include "runtime/simulator/target.hpp"

namespace poprt::simulator {
namespace {

constexpr Target kC600{.name = "ipu21",
                       .version = 21,
                       .clockHz = 1.5e9,
                       .hostBytesPerSecond = 8.3e9,
                       .linkBytesPerSecond = 64e9,
                       .hasFloat8 = true};
constexpr Target kGc200{
    .name = "ipu2", .version = 2, .clockHz = 1.33e9, .hostBytesPerSecond = 5.5e9, .linkBytesPerSecond = 160e9};

}  // namespace

// Estimates from [poplibs], but for the cast, which [ipu-stack] measured.
Rate Target::rateOf(program::Opcode opcode) const {
  using enum program::Opcode;
  switch (opcode) {
    case kQuantize:
    case kCast: return {0.25, 0.5};
    case kExp: return {1, 3};
    case kLog:
    case kLog1p:
    case kTanh: return {1, 6};
    case kSigmoid: return {1.5, 6};
    case kSqrt: return {5.75, 5};
    case kDivide:
    case kRemainder: return {5.25, 5};
    case kErf: return {13, 41};
    case kGelu:
      return {1.25, 5};  // The tanh form. ASSUMED to be what PopRT runs, since the erf form takes a flag there.
    case kPower: return {325, 312};
    // ASSUMED: the other circular and hyperbolic functions cost as much as these two.
    case kSin:
    case kTan:
    case kAsin:
    case kAcos:
    case kAtan:
    case kSinh:
    case kCosh:
    case kAsinh:
    case kAcosh:
    case kAtanh:
    case kCos: return {25, 2300};
    default: return {0.75, 1.5};
  }
}

const Target& targetNamed(std::string_view name) {
  if (name.empty() || name == kC600.name) return kC600;
  if (name == kGc200.name) return kGc200;
  fail("unknown target '{}'; ipuVersion (--ipu_version) is ipu21, ipu2 or cpu", name);
}

}  // namespace poprt::simulator
