#include "poprt/compiler/ir/constant_pool.hpp"

namespace poprt::compiler::inline ir {

std::string ConstantPool::add(const Constant& constant) {
  const auto [entry, isNew] = positions_.try_emplace(constant.key(), blobs_.size());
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

}  // namespace poprt::compiler::inline ir
