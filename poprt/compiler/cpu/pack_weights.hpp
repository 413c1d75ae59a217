#pragma once

#include <map>

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::cpu {

/// Which constants packWeights has replaced, and by what.
class PackedWeights {
 public:
  void add(const Constant& plain, const Constant& packed) {
    // On loading, a blob of the plain type is taken to be plain.
    if (plain.type() != packed.type()) entries_.try_emplace(plain.key(), plain, packed);
  }

  /// The packed form if there is one, and otherwise the constant itself.
  Constant storedFormOf(const Constant& constant) const {
    const auto found = entries_.find(constant.key());
    return found == entries_.end() ? constant : found->second.packed;
  }

 private:
  struct Entry {
    Constant plain;  // Kept alive, so that no other constant can come to have its key.
    Constant packed;
  };
  std::map<Constant::Key, Entry> entries_;
};

/// Lays constant matmul and convolution weights out in panels, as the CPU kernels read them.
Graph packWeights(Graph source, PackedWeights& record);

}  // namespace poprt::compiler::cpu
