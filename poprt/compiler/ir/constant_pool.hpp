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

  /// From now on, constants of equal type and bytes share a blob, and not only copies of one. That costs each an
  /// evaluation.
  void shareEqualBytes() { sharesEqualBytes_ = true; }

  bool isWeight(const std::string& name) const { return weightNames_.contains(name); }

  const std::vector<std::pair<std::string, Constant>>& blobs() const { return blobs_; }

 private:
  std::size_t addBlob(const Constant& constant);
  std::size_t findOrAddEqual(const Constant& constant);

  struct Entry {
    Constant constant;  // Kept alive, so that no other constant can come to have its key.
    std::size_t blob;
  };
  std::map<Constant::Key, Entry> entries_;
  bool sharesEqualBytes_ = false;
  std::map<std::pair<std::string, std::size_t>, std::vector<std::size_t>> blobsByTypeAndHash_;
  std::set<std::string> weightNames_;
  std::vector<std::pair<std::string, Constant>> blobs_;
};

}  // namespace poprt::compiler::inline ir
