#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "poprt/compiler/ir/constant.hpp"

namespace poprt::compiler {

/// The constants that go into an archive. The CPU's program and the tile plan share each one.
class ConstantPool {
 public:
  /// Returns the name of the blob that holds the constant.
  std::string add(const Constant& constant);

  /// A weight has a blob of its own name, which it shares with nothing. All must be added before any constant.
  void addWeight(const std::string& name, const Constant& initial);

  /// The tile plan can take a constant from its packed form, so that only that one is stored.
  void notePacked(const Constant& plain, const Constant& packed);
  std::string addPlainOrPacked(const Constant& constant);

  const std::vector<std::pair<std::string, Constant>>& blobs() const { return blobs_; }

 private:
  using Key = std::pair<const void*, std::string>;
  static Key keyOf(const Constant& constant) { return {constant.identity(), toString(constant.type())}; }

  // Each entry keeps its constant alive, so that no other can come to have its identity.
  std::map<Key, std::size_t> positions_;
  std::set<std::string> weightNames_;
  std::map<Key, std::pair<Constant, Constant>> packed_;
  std::vector<std::pair<std::string, Constant>> blobs_;
};

}  // namespace poprt::compiler
