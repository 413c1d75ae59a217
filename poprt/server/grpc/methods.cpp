#include "poprt/server/grpc/methods.hpp"

#include <absl/strings/strip.h>
#include <google/protobuf/arena.h>

#include "poprt/server/protocol/protobuf_messages.hpp"

namespace poprt::server {
namespace {

using google::protobuf::Arena;
using inference::ModelRequest;

std::string_view nameOf(std::string_view method) {
  return absl::StripPrefix(method, "/inference.GRPCInferenceService/");
}

/// Two bytes of a message can become a hundred in memory, so parsing has an allowance of its own.
thread_local std::size_t parsingAllowance = 0;

template <typename Message>
std::shared_ptr<const Message> parse(const Service& service, std::string_view bytes) {
  google::protobuf::ArenaOptions options;
  options.block_alloc = [](std::size_t size) {
    if (size > parsingAllowance)
      refuse(Status::kTooLarge, "the message takes too much memory; send its tensors as raw_input_contents");
    parsingAllowance -= size;
    return ::operator new(size);
  };
  options.block_dealloc = [](void* block, std::size_t /*size*/) { ::operator delete(block); };
  parsingAllowance = 4 * service.settings().maxBodyBytes;
  const auto arena = std::make_shared<Arena>(options);
  Message* message = Arena::Create<Message>(arena.get());
  if (!message->ParseFromString(bytes)) fail("the message is not this method's request");
  return {arena, message};
}

/// In a stream, the answer to a request that failed carries its error and its id.
std::string asStreamed(inference::ModelInferResponse response, const std::optional<Refusal>& refusal) {
  inference::ModelStreamInferResponse message;
  if (refusal) message.set_error_message(refusal->what());
  *message.mutable_infer_response() = std::move(response);
  return message.SerializeAsString();
}

void infer(Service& service, std::string_view bytes, bool isStreamed, const GrpcCall& call, const GrpcReply& reply) {
  const auto message = parse<inference::ModelInferRequest>(service, bytes);
  const auto answer = std::make_shared<inference::ModelInferResponse>();
  answer->set_id(message->id());
  const auto write = [answer](const InferResponse& response) {
    *answer = writeProtobufResponse(response);
    if (answer->ByteSizeLong() < INT32_MAX - 64) return;
    answer->clear_raw_output_contents();
    refuse(Status::kTooLarge, "the outputs are past the 2 GiB that a message can hold");
  };
  const auto done = [answer, isStreamed, reply](const std::optional<Refusal>& refusal) {
    if (isStreamed) return reply(asStreamed(std::move(*answer), refusal));
    refusal ? reply(*refusal) : reply(answer->SerializeAsString());
  };
  service.infer({message->model_name(), message->model_version(), call.cancellation, call.memory,
                 [message](InferRequest& into) { readProtobufRequest(message, into); }, write, done});
}

std::string readiness(bool isReady) {
  inference::ReadyResponse message;
  message.set_ready(isReady);
  return message.SerializeAsString();
}

std::string lookUp(const Service& service, std::string_view name, std::string_view bytes) {
  if (name == "ServerLive") return readiness(true);
  if (name == "ServerReady") return readiness(service.isReady());
  if (name == "ServerMetadata") return Service::metadata().SerializeAsString();
  if (name == "RepositoryIndex")
    return service.index(parse<inference::RepositoryIndexRequest>(service, bytes)->ready()).SerializeAsString();
  const auto model = parse<ModelRequest>(service, bytes);
  if (name == "ModelReady") return readiness(service.isReady(*model));
  if (name == "ModelMetadata") return service.metadata(*model).SerializeAsString();
  if (name == "ModelStatistics") return service.statistics(*model).SerializeAsString();
  inference::ModelConfigResponse message;
  *message.mutable_config() = service.config(*model);
  return message.SerializeAsString();
}

}  // namespace

bool isStreaming(std::string_view method) { return nameOf(method) == "ModelStreamInfer"; }

std::variant<std::string, Refusal> refusalOf(std::string_view method, const std::exception_ptr& failure) {
  if (isStreaming(method)) return asStreamed({}, Refusal::of(failure));
  return Refusal::of(failure);
}

void checkCall(const Service& service, std::string_view method, std::string_view authorization) {
  constexpr auto kGuarded = std::to_array<std::string_view>(
      {"ModelInfer", "ModelStreamInfer", "ServerMetadata", "ModelReady", "ModelMetadata", "ModelConfig",
       "ModelStatistics", "RepositoryIndex", "RepositoryModelLoad", "RepositoryModelUnload"});
  const std::string_view name = nameOf(method);
  if (name == "ServerLive" || name == "ServerReady") return;
  if (std::ranges::count(kGuarded, name) == 0) refuse(Status::kUnsupported, "the method {} is not supported", method);
  service.authenticate(authorization);
}

void callMethod(Service& service, std::string_view method, std::string_view message, const GrpcCall& call,
                const GrpcReply& reply) {
  const std::string_view name = nameOf(method);
  std::variant<std::string, Refusal> answer;
  try {
    if (name == "ModelInfer" || isStreaming(method)) return infer(service, message, isStreaming(method), call, reply);
    if (name.starts_with("RepositoryModel")) {
      return service.changeModel(*parse<inference::RepositoryModelRequest>(service, message), name.ends_with("Load"),
                                 [reply](const auto& refusal) { refusal ? reply(*refusal) : reply(""); });
    }
    answer = lookUp(service, name, message);
  } catch (...) {
    answer = refusalOf(method, std::current_exception());
  }
  reply(std::move(answer));
}

}  // namespace poprt::server
