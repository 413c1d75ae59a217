#pragma once

#include <array>
#include <cstdint>

namespace poprt::simd {

using BlockArguments = std::array<const void*, 3>;

/// One operation on arrays of `count` elements. The result may be one of the arguments, if their types are the same.
using BlockFunction = void (*)(const BlockArguments& arguments, void* result, int64_t count);

}  // namespace poprt::simd
