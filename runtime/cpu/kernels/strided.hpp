// Reading through strided views.
#pragma once

#include <cstdint>

#include "runtime/program/view.hpp"

namespace poprt::kernels {

/// Where element `index` of the view lies in its source.
inline int64_t positionOf(const program::View& view, int64_t index) {
  int64_t position = view.offset.number();
  for (auto axis = std::ssize(view.shape) - 1; axis >= 0; --axis) {
    position += index % view.shape[axis] * view.strides[axis];
    index /= view.shape[axis];
  }
  return position;
}

/// Copies `count` elements of a coalesced view, from element `begin` on.
void copyThroughView(const program::View& view, int64_t elementSize, const void* source, int64_t begin, int64_t count,
                     void* destination);

/// Calls `action.template operator()<T>()` with an unsigned T of `size` bytes, for code that only moves elements.
template <typename Action>
decltype(auto) withElementSize(int64_t size, const Action& action) {
  switch (size) {
    case 1: return action.template operator()<uint8_t>();
    case 2: return action.template operator()<uint16_t>();
    case 4: return action.template operator()<uint32_t>();
    default: return action.template operator()<uint64_t>();
  }
}

}  // namespace poprt::kernels
