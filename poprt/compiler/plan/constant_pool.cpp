#include "poprt/compiler/plan/constant_pool.hpp"

namespace poprt::compiler {

std::string ConstantPool::add(const Constant& constant) {
  const auto [entry, isNew] = positions_.try_emplace(keyOf(constant), blobs_.size());
  if (isNew) blobs_.emplace_back(std::format("constant/{}", blobs_.size()), constant);
  return blobs_[entry->second].first;
}

void ConstantPool::notePacked(const Constant& plain, const Constant& packed) {
  // A blob of the plain type is taken to be plain.
  if (plain.type() != packed.type()) packed_.try_emplace(keyOf(plain), plain, packed);
}

std::string ConstantPool::addPlainOrPacked(const Constant& constant) {
  const auto packed = packed_.find(keyOf(constant));
  return add(packed == packed_.end() ? constant : packed->second.second);
}

}  // namespace poprt::compiler
