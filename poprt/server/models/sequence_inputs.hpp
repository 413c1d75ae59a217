#pragma once

#include <map>
#include <vector>

#include "poprt/runtime/stream.hpp"
#include "poprt/server/protocol/messages.hpp"
#include "poprt/server/protocol/model_config.pb.h"

namespace poprt::server {

/// The inputs that the server fills for a sequence: its state, and Triton's control signals.
class SequenceInputs {
 public:
  /// Throws if `sequence_batching` contradicts the model's inputs.
  SequenceInputs(const inference::ModelConfig& config, const std::vector<popef::ValueInfo>& inputs);

  std::vector<std::string> names() const;
  const std::vector<runtime::StateTie>& ties() const { return ties_; }
  bool isState(const std::string& input) const { return states_.contains(input); }

  /// For a request that starts a sequence: what it brings, or else zeros. For any other, nothing.
  runtime::OutputTensors initialStateOf(const InferRequest& request) const;
  runtime::OutputTensors controlsOf(const InferRequest& request) const;

 private:
  struct State {
    popef::TensorInfo declared;  // With -1 for an open axis.
    Shape initial;               // The same.
  };
  struct Control {
    popef::TensorInfo info;
    inference::ModelConfig::Control setting;
  };

  int64_t maxRows_;
  std::map<std::string, State> states_;
  std::map<std::string, Control> controls_;
  std::vector<runtime::StateTie> ties_;
};

}  // namespace poprt::server
