#include "poprt/compiler/plan/constant_pool.hpp"

namespace poprt::compiler {

std::string ConstantPool::add(const Constant& constant) {
  const auto [entry, isNew] = positions_.try_emplace(keyOf(constant), blobs_.size());
  if (isNew) {
    std::string name = formatted("constant/{}", blobs_.size());
    while (weightNames_.contains(name)) name += '_';
    blobs_.emplace_back(name, constant);
  }
  return blobs_[entry->second].first;
}

void ConstantPool::addWeight(const std::string& name, const Constant& initial) {
  weightNames_.insert(name);
  blobs_.emplace_back(name, initial);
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
