// The methods of inference.GRPCInferenceService, from the bytes of a message to those of its answer.
#pragma once

#include <functional>
#include <string>

#include "poprt/server/service.hpp"

namespace poprt::server {

using GrpcReply = std::function<void(std::variant<std::string, Refusal>)>;

/// As in Exchange.
struct GrpcCall {
  runtime::Cancellation cancellation;
  MemoryBudget::Share* memory = nullptr;
};

/// Whether a call of the method is a stream of messages, each of which gets an answer. A refusal is then one too.
bool isStreaming(std::string_view method);

/// Throws a Refusal for an unknown method, or one that needs a token that is missing.
void checkCall(const Service& service, std::string_view method, std::string_view authorization);

/// For a call that has passed that check. It calls `reply` once, on any thread, and never blocks or throws.
void callMethod(Service& service, std::string_view method, std::string_view message, const GrpcCall& call,
                const GrpcReply& reply);

/// The answer to a message that cannot be read. In a stream, that is a message too, and the stream goes on.
std::variant<std::string, Refusal> refusalOf(std::string_view method, const std::exception_ptr& failure);

}  // namespace poprt::server
