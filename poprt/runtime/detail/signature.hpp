#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::runtime::detail {

/// The tensors that an archive takes and gives.
class Signature {
 public:
  struct Model {
    std::vector<InputDesc> inputs;
    std::vector<OutputDesc> outputs;
  };

  /// `strict` is RuntimeConfig::validateIOParams.
  Signature(const popef::Metadata& metadata, bool strict);

  /// Of one model, strictly. A request may also carry the input `ignored`.
  Signature(const Model& model, std::string ignored)
      : strict_(true), ignored_(std::move(ignored)), models_{model}, all_(model) {}

  bool isFused() const { return fused_; }
  bool isOpen() const { return open_; }
  bool isStrict() const { return strict_; }

  /// One, unless the archive is fused.
  const std::vector<Model>& models() const { return models_; }

  /// The tensors of all models together.
  const Model& all() const { return all_; }
  const std::vector<InputDesc>& weights() const { return weights_; }

  /// The archive's, or else what its anchors tell.
  const popef::ModelDescription& description() const { return description_; }

  /// The model that a request is for. Throws unless the request names each of that model's tensors and, if strict,
  /// no other.
  std::size_t route(const InputMemoryView& inputs, const OutputMemoryView& outputs) const;

  /// The same, for a request that need not name every output.
  std::size_t routeByInputs(const InputMemoryView& inputs, const OutputMemoryView& someOutputs) const;

 private:
  /// By the names, and by PopRT's extra input if the request has it.
  std::size_t chooseFusedModel(const InputMemoryView& inputs, const OutputMemoryView& outputs) const;

  bool strict_;
  bool fused_ = false;
  bool open_ = false;
  std::string ignored_;
  std::vector<Model> models_;
  Model all_;
  std::vector<InputDesc> weights_;
  popef::ModelDescription description_;
  std::unordered_map<std::string, std::size_t> owners_;
};

/// Whether one tensor could have both shapes, in which -1 is an open axis.
bool mayAgree(const std::vector<int64_t>& first, const std::vector<int64_t>& second);

/// For example "float32[batch,3]".
std::string typeOf(const DataDesc& desc);

/// Throws unless the descriptions have one of this name.
std::size_t positionOf(std::string_view role, const std::string& name, const std::vector<DataDesc>& descs);

}  // namespace poprt::runtime::detail
