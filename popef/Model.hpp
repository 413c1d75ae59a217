#pragma once

#include <memory>
#include <string>
#include <vector>

#include "popef/Reader.hpp"
#include "popef/Types.hpp"

namespace popef {

/// An executable and all the blobs that belong to it.
struct Model {
  const std::string& name() const { return executable.name; }

  Metadata metadata;
  ExecutableReader executable;
  std::vector<TensorReader> tensors;
  std::vector<OpaqueReader> opaques;
};

/// Groups a Reader's blobs into models.
class ModelBuilder {
 public:
  explicit ModelBuilder(std::shared_ptr<Reader> reader);

  /// The model whose executable has this name. The name may be left out if the Reader holds one model.
  std::shared_ptr<Model> createModel(const std::string& name = "") const;

 private:
  std::shared_ptr<Reader> reader_;
};

}  // namespace popef
