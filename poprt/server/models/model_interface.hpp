#pragma once

#include <unordered_map>
#include <vector>

#include "poprt/runtime/stream.hpp"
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

  /// A request that has been checked, in the form that a runner takes.
  struct Accepted {
    runtime::OutputTensors inputs;
    runtime::OutputTensors initialState;  // Only where it starts a sequence.
    int64_t rows = 1;
  };
  Accepted accept(const InferRequest& request) const;

  /// The outputs that the request asks for.
  std::vector<NamedTensor> present(const InferRequest& request, const runtime::OutputTensors& outputs) const;

  std::vector<runtime::StateTie> stateTies() const;

 private:
  struct Port {
    popef::ValueInfo value;
    Shape shape;  // For clients. Each shape here has -1 for an open axis, and starts with any batch axis.
    std::optional<Shape> reshaped;  // For the model, if the configuration says so.
  };
  class Ports : public std::vector<Port> {
   public:
    Ports(const char* role, const std::vector<popef::ValueInfo>& values);
    std::size_t positionOf(const std::string& name) const;
    void remove(const std::string& name);

   private:
    void index();

    const char* role_;
    std::unordered_map<std::string, std::size_t> positions_;
  };

  bool seemsBatched() const;
  void configure(Ports& ports, auto& settings) const;
  void hideState();

  inference::ModelConfig config_;
  Ports inputs_;
  Ports outputs_;
  std::vector<popef::ValueInfo> inputValues_;
  std::unordered_map<std::string, popef::TensorInfo> states_;  // By input, as they start. A size may still be open.
};

}  // namespace poprt::server
