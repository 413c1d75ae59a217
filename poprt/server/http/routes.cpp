#include "poprt/server/http/routes.hpp"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <google/protobuf/json/json.h>

#include <span>

#include "poprt/server/protocol/json_request.hpp"
#include "poprt/server/protocol/json_response.hpp"
#include "poprt/server/protocol/utf8.hpp"
#include "runtime/base/text.hpp"

namespace poprt::server {
namespace {

using Reply = std::function<void(HttpReply)>;

enum class Action {
  kLive,
  kReady,
  kMetadata,
  kMetrics,
  kIndex,
  kModelMetadata,
  kModelReady,
  kConfig,
  kStatistics,
  kInfer,
  kLoad,
  kUnload
};

struct Route {
  std::string_view method;
  std::string_view pattern;  // NAME is a model's name. MODEL is that, or NAME/versions/VERSION.
  Action action;
};

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "v2/models/MODEL/infer", Action::kInfer},
    {"GET", "v2/health/live", Action::kLive},
    {"GET", "v2/health/ready", Action::kReady},
    {"GET", "v2", Action::kMetadata},
    {"GET", "metrics", Action::kMetrics},
    {"GET", "v2/models/stats", Action::kStatistics},
    {"GET", "v2/models/MODEL", Action::kModelMetadata},
    {"GET", "v2/models/MODEL/ready", Action::kModelReady},
    {"GET", "v2/models/MODEL/config", Action::kConfig},
    {"GET", "v2/models/MODEL/stats", Action::kStatistics},
    {"POST", "v2/repository/index", Action::kIndex},
    {"POST", "v2/repository/models/NAME/load", Action::kLoad},
    {"POST", "v2/repository/models/NAME/unload", Action::kUnload},
});

std::string percentDecoded(std::string_view segment) {
  std::string text;
  for (std::size_t at = 0; at < segment.size(); ++at) {
    std::string byte(1, segment[at]);
    if (byte == "%" && (!absl::HexStringToBytes(segment.substr(at + 1, 2), &byte) || byte.size() != 1))
      fail("the path has a % without two hexadecimal digits");
    if (segment[at] == '%') at += 2;
    text += byte;
  }
  return text;
}

bool matches(std::string_view pattern, std::span<const std::string> path, inference::ModelRequest& model) {
  for (const std::string_view word : split(pattern, '/')) {
    const bool isName = word == "MODEL" || word == "NAME";
    if (path.empty() || path[0].empty() || (!isName && word != path[0])) return false;
    const bool hasVersion = word == "MODEL" && path.size() > 2 && path[1] == "versions";
    if (isName) model.set_name(path[0]);
    if (hasVersion) model.set_version(path[2]);
    path = path.subspan(hasVersion ? 3 : 1);
  }
  return path.empty();
}

std::pair<Action, inference::ModelRequest> resolve(const HttpRequest& request) {
  const std::string_view whole = std::string_view(request.target).substr(0, request.target.find('?'));
  std::vector<std::string> path;
  for (const std::string_view segment : split(absl::StripSuffix(absl::StripPrefix(whole, "/"), "/"), '/'))
    path.push_back(percentDecoded(segment));
  for (const Route& route : kRoutes) {
    inference::ModelRequest model;
    if (!matches(route.pattern, path, model)) continue;
    if (route.method != (request.method == "HEAD" ? "GET" : request.method))
      refuse(Status::kWrongMethod, "use {} for {}", route.method, whole);
    return {route.action, std::move(model)};
  }
  if (path.size() > 1 && path[1].ends_with("sharedmemory"))
    refuse(Status::kNotFound, "the shared memory extension is not supported");
  refuse(Status::kNotFound, "there is nothing at {}; models are at /v2/models/NAME", whole);
}

int codeOf(Status status) {
  switch (status) {
    case Status::kInvalid: return 400;
    case Status::kUnauthenticated: return 401;
    case Status::kForbidden: return 403;
    case Status::kNotFound: return 404;
    case Status::kWrongMethod: return 405;
    case Status::kTooLarge: return 413;
    case Status::kUnsupported: return 415;
    case Status::kOverloaded: return 429;
    case Status::kInternal: return 500;
    case Status::kCancelled:  // A client that is still there to read it has been cut off by a shutdown.
    case Status::kUnavailable: return 503;
    case Status::kDeadline: return 504;
  }
  return 500;
}

template <typename Message>
Message messageIn(const std::string& body) {
  constexpr std::size_t kMostBytes = 64 << 10;
  if (body.size() > kMostBytes) refuse(Status::kTooLarge, "this request's body may have {} bytes at most", kMostBytes);
  Message message;
  google::protobuf::json::ParseOptions options;
  options.ignore_unknown_fields = true;
  if (const absl::Status status = JsonStringToMessage(body.empty() ? "{}" : body, &message, options); !status.ok())
    fail("the body is not this request's JSON: {}", status.message());
  return message;
}

void infer(Service& service, const HttpRequest& request, const inference::ModelRequest& model, const Reply& reply) {
  const std::string& length = request.inferenceHeaderLength;
  const std::optional<std::size_t> jsonBytes = parseNumber<std::size_t>(length);
  if (!length.empty() && !jsonBytes)
    fail("Inference-Header-Content-Length must be a number of bytes, not '{}'", length);
  const auto answer = std::make_shared<HttpReply>();
  const auto write = [answer](const InferResponse& response) {
    JsonBody body = writeJsonResponse(response);
    answer->body = std::move(body.bytes);
    if (body.jsonBytes)
      answer->headers = {{"Content-Type", "application/octet-stream"},
                         {"Inference-Header-Content-Length", std::to_string(*body.jsonBytes)}};
  };
  Exchange exchange{
      model.name(),
      model.version(),
      request.cancellation,
      request.memory,
      [body = request.body, jsonBytes](InferRequest& into) { readJsonRequest(body, jsonBytes, into); },
      write,
      [answer, reply](const auto& refusal) { reply(refusal ? HttpReply::of(*refusal) : std::move(*answer)); }};
  // This much is read in a fraction of a millisecond, which is no more than the trip to a worker may take.
  constexpr std::size_t kQuickBytes = 16 << 10;
  if (request.body->size() <= kQuickBytes) return service.infer(std::move(exchange));
  service.workers().post([&service, exchange = std::move(exchange)]() mutable { service.infer(std::move(exchange)); });
}

void changeModel(Service& service, const HttpRequest& request, const std::string& name, bool loads,
                 const Reply& reply) {
  inference::RepositoryModelRequest change;
  change.set_model_name(name);
  const auto body = messageIn<inference::RepositoryModelBody>(loads ? *request.body : "");
  for (const auto& [key, value] : body.parameters()) (*change.mutable_parameters())[key];
  service.changeModel(change, loads,
                      [reply](const auto& refusal) { reply(refusal ? HttpReply::of(*refusal) : HttpReply()); });
}

/// The protocol says no with a status of 4xx.
HttpReply readiness(bool isReady, const std::string& model) {
  inference::ReadyResponse message;
  message.set_ready(isReady);
  if (!model.empty() && isUtf8(model)) message.set_name(model);
  return {isReady ? 200 : 400, toJson(message)};
}

HttpReply lookUp(const Service& service, const HttpRequest& request, Action action,
                 const inference::ModelRequest& model) {
  switch (action) {
    case Action::kReady: return readiness(service.isReady(), "");
    case Action::kModelReady: return readiness(service.isReady(model), model.name());
    case Action::kMetadata: return {200, toJson(Service::metadata())};
    case Action::kModelMetadata: return {200, toJson(service.metadata(model))};
    case Action::kConfig: return {200, toJson(service.config(model))};
    case Action::kStatistics: return {200, toJson(service.statistics(model))};
    case Action::kMetrics:
      return {200, service.metrics(), {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}};
    case Action::kIndex: {
      const auto index = service.index(messageIn<inference::RepositoryIndexRequest>(*request.body).ready());
      return {200, '[' + join(index.models(), ",", toJson) + ']'};
    }
    default: return {200, R"({"live":true})"};
  }
}

}  // namespace

HttpReply HttpReply::of(const Refusal& refusal) {
  HttpReply reply{codeOf(refusal.status()), errorAsJson(refusal.what())};
  if (refusal.status() == Status::kUnauthenticated) reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  return reply;
}

void checkHeader(const Service& service, const HttpRequest& request) {
  const Action action = resolve(request).first;
  if (action != Action::kLive && action != Action::kReady) service.authenticate(request.authorization);
  // Loopback keeps out other machines, but not a page that a browser on this one has loaded from them.
  if (request.isOverLoopback && service.settings().token.empty() && !request.origin.empty())
    refuse(Status::kForbidden, "a web page may use this server only if it has a token");
  if (!request.contentEncoding.empty() && !absl::EqualsIgnoreCase(request.contentEncoding, "identity"))
    refuse(Status::kUnsupported, "Content-Encoding '{}' is not supported; send the body uncompressed",
           request.contentEncoding);
}

void route(Service& service, const HttpRequest& request, const Reply& reply) {
  HttpReply answer;
  try {
    const auto [action, model] = resolve(request);
    if (action == Action::kInfer) return infer(service, request, model, reply);
    if (action == Action::kLoad || action == Action::kUnload)
      return changeModel(service, request, model.name(), action == Action::kLoad, reply);
    answer = lookUp(service, request, action, model);
  } catch (...) {
    answer = HttpReply::of(Refusal::of(std::current_exception()));
  }
  reply(std::move(answer));
}

}  // namespace poprt::server
