#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "poprt/compiler/ir/constant.hpp"

namespace poprt::compiler::inline ir {

/// Gives each of a program's constants one named blob.
class ConstantPool {
 public:
  /// Returns the name of the blob that holds the constant.
  std::string add(const Constant& constant);

  /// A weight has a blob of its own name, which it shares with nothing. All must be added before any constant.
  void addWeight(const std::string& name, const Constant& initial);

  bool isWeight(const std::string& name) const { return weightNames_.contains(name); }

  const std::vector<std::pair<std::string, Constant>>& blobs() const { return blobs_; }

 private:
  // Each entry keeps its constant alive, so that no other can come to have its key.
  std::map<Constant::Key, std::size_t> positions_;
  std::set<std::string> weightNames_;
  std::vector<std::pair<std::string, Constant>> blobs_;
};

}  // namespace poprt::compiler::inline ir
