// What each tensor of an archive is to a pack, from the archive's own record and the PackRunnerConfig.
#pragma once

#include "poprt/runtime/detail/signature.hpp"
#include "poprt/runtime/pack_runner_config.hpp"

namespace poprt::runtime::detail {

struct PackedTensor {
  /// The runner itself fills all but the first two. The last four are those of compiler::packGraph, in its order.
  enum class Role { kPerToken, kPerRequest, kUnpackInfo, kOwners, kPositions, kStarts, kLengths };

  DataDesc stored;  // As the device has it: a row for each token or request.
  Role role;
  std::vector<int64_t> requestShape;  // With -1 for the length.
  int64_t outer = 1;                  // A request has it as [outer, length, inner], and a row is [outer, inner].
  int64_t rowBytes = 0;
  int64_t stagingOffset = 0;
  bool mayBeTrimmed = false;

  bool comesFromRequests() const { return role == Role::kPerToken || role == Role::kPerRequest; }
  DataDesc ofRequest(int64_t length) const;
};

class PackLayout {
 public:
  /// Throws if the settings do not suit the archive.
  PackLayout(const popef::Metadata& metadata, PackRunnerConfig given);

  /// The tensors that callers know.
  Signature signature() const;

  PackRunnerConfig config;
  bool automatic = false;
  int64_t rows = 0;
  int64_t rowLength = 0;
  int64_t maxLength = 0;             // Of a request.
  std::vector<PackedTensor> inputs;  // In the device's order.
  std::vector<PackedTensor> outputs;
  std::size_t lengthInput = 0;  // The one whose size gives a request's length: the mask, if there is one.
  int64_t stagingBytes = 0;

 private:
  void mergeSettings(const popef::PackSettings& recorded);
  void findRows(const popef::PackSettings& recorded, const std::vector<DataDesc>& descs);
  PackedTensor classify(const popef::Anchor& anchor);
  void checkNames();
  std::size_t perTokenInput(std::string_view setting, const std::string& name) const;

  int tables_ = 0;
};

}  // namespace poprt::runtime::detail
