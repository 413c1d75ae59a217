// Inference over gRPC.
#pragma once

#include <memory>

#include "poprt/server/protocol/inference.pb.h"
#include "poprt/server/protocol/messages.hpp"

namespace poprt::server {

/// It adds to `request`, whose tensors may point into the message and keep it alive.
void readProtobufRequest(const std::shared_ptr<const inference::ModelInferRequest>& message, InferRequest& request);

/// Every output goes as raw bytes.
inference::ModelInferResponse writeProtobufResponse(const InferResponse& response);

}  // namespace poprt::server
