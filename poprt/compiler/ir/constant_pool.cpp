#include "poprt/compiler/ir/constant_pool.hpp"

namespace poprt::compiler::inline ir {

std::string ConstantPool::add(const Constant& constant) {
  const auto [entry, isNew] = entries_.try_emplace(constant.key(), constant, 0);
  if (isNew) entry->second.blob = sharesEqualBytes_ ? findOrAddEqual(constant) : addBlob(constant);
  return blobs_[entry->second.blob].first;
}

std::size_t ConstantPool::addBlob(const Constant& constant) {
  std::string name = formatted("constant/{}", blobs_.size());
  while (weightNames_.contains(name)) name += '_';
  blobs_.emplace_back(name, constant);
  return blobs_.size() - 1;
}

std::size_t ConstantPool::findOrAddEqual(const Constant& constant) {
  const Bytes bytes = constant.evaluate();
  auto& candidates = blobsByTypeAndHash_[{toString(constant.type()), std::hash<std::string_view>()(bytes.text())}];
  for (const std::size_t blob : candidates) {
    if (blobs_[blob].second.evaluate().text() == bytes.text()) return blob;
  }
  return candidates.emplace_back(addBlob(constant));
}

void ConstantPool::addWeight(const std::string& name, const Constant& initial) {
  weightNames_.insert(name);
  blobs_.emplace_back(name, initial);
}

}  // namespace poprt::compiler::inline ir
