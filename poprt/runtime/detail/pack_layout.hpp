// What each tensor of an archive is to a pack, from the archive's own record and the PackRunnerConfig.
#pragma once

#include "poprt/runtime/detail/signature.hpp"
#include "poprt/runtime/pack_runner_config.hpp"

namespace poprt::runtime::detail {

struct PackedTensor {
  enum class Role {
    // Callers give or get these.
    kPerToken,
    kPerRequest,
    // The runner fills the others. A hand-prepared model has this one: the stride from each request to the next.
    kUnpackInfo,
    // An automatic archive has these tables: each token's request and position, and each request's start and length.
    kOwners,
    kPositions,
    kStarts,
    kLengths,
  };

  DataDesc stored;  // As the device has it: an entry for each token or request.
  Role role;
  std::vector<int64_t> requestShape;  // With -1 for the length.
  int64_t outer = 1;                  // A request has it as [outer, length, inner], and an entry is [outer, inner].
  int64_t entryBytes = 0;
  int64_t stagingOffset = 0;  // In the buffer where the runner assembles a pack.
  bool mayBeTrimmed = false;  // A request may give it without the padding that its mask has.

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
  bool automatic = false;  // Compiled with --pack, and not prepared by hand.
  int64_t rows = 0;
  int64_t rowLength = 0;
  int64_t maxLength = 0;             // Of a request.
  std::vector<PackedTensor> inputs;  // In the device's order.
  std::vector<PackedTensor> outputs;
  std::size_t lengthInput = 0;  // The one whose size gives a request's length: the mask, if there is one.
  int64_t stagingBytes = 0;

 private:
  void mergeSettings(const popef::PackSettings& recorded);
  void findRows(const popef::PackSettings& recorded, const std::vector<DataDesc>& modelInputs);
  void inferRowsFromInput(const std::vector<DataDesc>& modelInputs);
  PackedTensor describe(const popef::Anchor& anchor) const;
  PackedTensor::Role nextTableRole(const popef::Anchor& anchor) const;
  std::vector<int64_t> inferRequestShape(const popef::Anchor& anchor) const;
  void add(const popef::Anchor& anchor);
  void resolveInputNames();
  std::size_t perTokenInput(std::string_view setting, const std::string& name) const;
};

}  // namespace poprt::runtime::detail
