#pragma once

#include <istream>
#include <map>
#include <memory>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "popef/Model.hpp"
#include "poprt/error.hpp"

namespace poprt {

/// A compiled model, ready for any number of runners. An archive that cannot be read throws popef::Error.
class Executable {
 public:
  Executable() = delete;
  ~Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable& other) = delete;
  Executable(Executable&&) = default;
  Executable& operator=(Executable&&) = default;

  /// Reads an archive, as popef::Reader::parseFile does.
  explicit Executable(const std::string& popefPath);

  /// Reads a model whose blobs are spread over several archives.
  explicit Executable(const std::vector<std::string>& popefPaths);

  /// Reads `size` bytes from the stream, or all that remain if `size` is 0.
  explicit Executable(const std::shared_ptr<std::istream>& in, std::streamoff size = 0);

  Executable(std::shared_ptr<popef::Model> popefModel);

  /// Adds blobs in memory, replacing any of the same name. save() makes them last.
  void appendOpaqueBlobs(const std::map<std::string, std::string>& opaqueBlobs);
  void appendOpaqueBlobs(const std::pair<std::string, std::string>& opaqueBlob);

  /// The model as it was read, without appended blobs.
  std::shared_ptr<popef::Model> getPopefModel();

  const std::map<std::string, std::string>& getOpaqueBlobs();

  /// Writes the model and its opaque blobs as one archive. A file is replaced only once the new one is complete, and
  /// may be the one that this executable was read from.
  void save(const std::string& popefPath) const;
  void save(std::ostream& out) const;

 private:
  struct State;
  State& state() const;

  std::shared_ptr<State> state_;
};

namespace compiler {
using poprt::Executable;  // Its name in PopRT 1.2.
}

}  // namespace poprt
