#include "runtime/program/sizes.hpp"

#include <algorithm>

namespace poprt::program {

Sizes::Sizes(std::initializer_list<Size> sizes) {
  numbers_.reserve(sizes.size());
  for (const Size& size : sizes) push_back(size);
}

Sizes::Sizes(int64_t count, const Size& each) : numbers_(count, each.isFixed() ? each.number() : -1) {
  if (!each.isFixed()) open_.assign(count, each);
}

void Sizes::set(int64_t axis, const Size& size) {
  numbers_.at(positionOf(axis)) = size.isFixed() ? size.number() : -1;
  if (size.isFixed() && isFixed()) return;
  open_.resize(numbers_.size());
  open_[positionOf(axis)] = size.isFixed() ? 0 : size;
  dropOpenIfFixed();
}

void Sizes::insert(int64_t axis, const Size& size) {
  if (!isFixed()) open_.emplace(open_.begin() + axis);
  numbers_.emplace(numbers_.begin() + axis);
  set(axis, size);
}

void Sizes::erase(int64_t axis) {
  const auto position = static_cast<int64_t>(positionOf(axis));
  if (!isFixed()) open_.erase(open_.begin() + position);
  numbers_.erase(numbers_.begin() + position);
  dropOpenIfFixed();
}

void Sizes::append(const Sizes& more) {
  for (int64_t axis = 0, count = std::ssize(more); axis < count; ++axis) push_back(more.at(axis));
}

Sizes Sizes::part(int64_t begin, int64_t end) const {
  Sizes result;
  result.numbers_.assign(numbers_.begin() + begin, numbers_.begin() + end);
  if (!isFixed()) result.open_.assign(open_.begin() + begin, open_.begin() + end);
  result.dropOpenIfFixed();
  return result;
}

Sizes Sizes::select(Dimensions axes) const {
  Sizes result;
  result.numbers_.reserve(axes.size());
  for (const int64_t axis : axes) result.push_back(at(axis));
  return result;
}

Size Sizes::product() const {
  Size result = 1;
  for (int64_t axis = 0; axis < std::ssize(numbers_); ++axis) result = result * at(axis);
  return result;
}

bool Sizes::hasOpenSizesOf(const Sizes& other) const { return std::ranges::equal(open_, other.open_, isProvenEqual); }

void Sizes::dropOpenIfFixed() {
  if (std::ranges::all_of(open_, &Size::isFixed)) open_.clear();
}

bool mayBeEqual(const Sizes& a, const Sizes& b) {
  if (a.size() != b.size()) return false;
  for (int64_t axis = 0; axis < std::ssize(a); ++axis) {
    if (isProvenDifferent(a.at(axis), b.at(axis))) return false;
  }
  return true;
}

std::string describeSizes(const Sizes& sizes) {
  std::string text = "[";
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) text += (axis == 0 ? "" : ",") + toString(sizes.at(axis));
  return text + ']';
}

}  // namespace poprt::program
