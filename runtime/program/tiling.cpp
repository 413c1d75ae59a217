#include "runtime/program/tiling.hpp"

#include <algorithm>

namespace poprt::program {

Access::Cut Access::cut(std::span<const Range> ranges) const {
  if (loop == kWhole) return {{0, extent}, 0, 0};
  const int64_t first = ranges[loop].begin * scale + shift;
  const int64_t length = reach(ranges[loop].size());
  const Range kept{std::clamp<int64_t>(first, 0, extent), std::clamp<int64_t>(first + length, 0, extent)};
  const int64_t before = std::clamp<int64_t>(-first, 0, length);
  return {kept, before, length - before - kept.size()};
}

View Region::view(std::span<const Range> ranges) const {
  Shape sizes(axes.size());
  Shape strides(axes.size());
  int64_t start = offset;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const Range kept = axes[axis].cut(ranges).kept;
    sizes[axis] = kept.size();
    strides[axis] = axes[axis].stride;
    start += kept.begin * axes[axis].stride;
  }
  return {std::move(sizes), std::move(strides), start};
}

Shape Region::shape(std::span<const Range> ranges) const {
  Shape shape;
  shape.reserve(axes.size());
  for (const Access& axis : axes) {
    if (!axis.joinsPrevious) shape.push_back(1);
    shape.back() *= axis.cut(ranges).kept.size();
  }
  return shape;
}

int64_t Region::mostElements(Dimensions sizes) const {
  int64_t count = 1;
  for (const Access& axis : axes) {
    count *= axis.loop == Access::kWhole ? axis.extent : std::min(axis.extent, axis.reach(sizes[axis.loop]));
  }
  return count;
}

bool Region::follows(int loop) const { return std::ranges::count(axes, loop, &Access::loop) > 0; }

std::optional<int> TilingRule::depthLoop() const {
  const auto found = std::ranges::find(loops, Loop::Role::kDepth, &Loop::role);
  return found == loops.end() ? std::nullopt : std::optional<int>(found - loops.begin());
}

}  // namespace poprt::program
