#pragma once

#include <unordered_map>
#include <vector>

#include "poprt/server/models/sequence_inputs.hpp"
#include "poprt/server/protocol/inference.pb.h"
#include "poprt/server/protocol/messages.hpp"

namespace poprt::server {

/// A model's tensors as its clients see them. A configuration may narrow their shapes, reshape them, or hide them as
/// state.
class ModelInterface {
 public:
  /// Throws if the configuration contradicts the model, or the protocol cannot carry one of its values.
  ModelInterface(const popef::ModelDescription& model, inference::ModelConfig given);

  /// With all that the model tells filled in.
  const inference::ModelConfig& config() const { return config_; }
  void describe(inference::ModelMetadataResponse& metadata) const;

  bool hasOutput(const std::string& name) const { return outputs_.has(name); }

  /// A request that has been checked, in the form that a runner takes.
  struct Accepted {
    runtime::OutputTensors inputs;
    runtime::OutputTensors initialState;  // Only where it starts a sequence.
    int64_t rows = 1;
  };
  Accepted accept(const InferRequest& request) const;

  /// The outputs that the request asks for.
  std::vector<NamedTensor> present(const InferRequest& request, const runtime::OutputTensors& outputs) const;

  const std::vector<runtime::StateTie>& stateTies() const { return sequenceInputs_.ties(); }

 private:
  struct Port {
    popef::ValueInfo value;
    Shape shape;  // For clients. Each shape here has -1 for an open axis, and starts with any batch axis.
    std::optional<Shape> inModel;  // If the configuration gives its dims.
  };
  class Ports : public std::vector<Port> {
   public:
    Ports(const char* role, const std::vector<popef::ValueInfo>& values);
    std::size_t positionOf(const std::string& name) const;
    bool has(const std::string& name) const { return positions_.contains(name); }
    void remove(const std::string& name);

   private:
    void index();

    const char* role_;
    std::unordered_map<std::string, std::size_t> positions_;
  };

  inference::ModelConfig completed(inference::ModelConfig config) const;
  bool seemsBatched(const inference::ModelConfig& config) const;
  void configure(Ports& ports, auto& settings) const;
  void hideState();

  Ports inputs_;
  Ports outputs_;
  inference::ModelConfig config_;
  SequenceInputs sequenceInputs_;
  std::vector<popef::ValueInfo> inputValues_;
};

}  // namespace poprt::server
