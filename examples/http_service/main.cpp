// Serves an archive on the loopback interface, in the KServe v2 protocol.
//
//   http_service NAME ARCHIVE PORT [--dynamic_batching]
//
// Port 0 picks a free one. With --dynamic_batching, the first axis of a request may have any size.
#include <atomic>
#include <charconv>
#include <iostream>

#include <httplib.h>

#include "examples/http_service/protocol.hpp"
#include "poprt/runtime/model_runner.hpp"

namespace {

using httplib::Request;
using httplib::Response;

constexpr const char* kJsonLength = "Inference-Header-Content-Length";
constexpr std::size_t kMaxBodyBytes = std::size_t{256} << 20;
constexpr std::size_t kThreads = 64;  // A request holds one while it waits for its batch to fill.

template <typename Number>
std::optional<Number> numberIn(const std::string& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && *end == '\0' ? std::optional(number) : std::nullopt;
}

void answer(Response& response, int status, const nlohmann::json& body) {
  response.status = status;
  response.set_content(kserve::dump(body), "application/json");
}

void infer(const kserve::Model& model, const Request& request, std::string_view body, Response& response) {
  const auto jsonLength =
      request.has_header(kJsonLength) ? numberIn<std::size_t>(request.get_header_value(kJsonLength)) : body.size();
  if (!jsonLength || *jsonLength > body.size())
    throw kserve::BadRequest(std::string(kJsonLength) + " does not lie in the body");
  kserve::Body result = model.infer(body.substr(0, *jsonLength), body.substr(*jsonLength));
  if (result.jsonLength) response.set_header(kJsonLength, std::to_string(*result.jsonLength));
  response.set_content(std::move(result.bytes), result.jsonLength ? "application/octet-stream" : "application/json");
}

void serve(const std::string& name, const std::string& archive, uint16_t port, bool batches) {
  poprt::runtime::RuntimeConfig config;
  config.autoReset = true;
  if (batches) config.batchingDim = 0;
  poprt::runtime::ModelRunner runner(archive, config);
  const kserve::Model model(name, runner, batches);
  const nlohmann::json metadata = model.metadata();
  std::atomic<bool> ready = true;

  httplib::Server server;
  const std::string modelPath = "/v2/models/([^/]+)(?:/versions/1)?";
  const auto isOurs = [&](const Request& request, Response& response) {
    if (request.matches[1] != name) answer(response, 404, {{"error", "the only model is " + name}});
    return request.matches[1] == name;
  };
  server.Get("/v2", [](const Request&, Response& response) {
    answer(response, 200, {{"name", "poprt"}, {"version", "1"}, {"extensions", {"binary_tensor_data"}}});
  });
  server.Get("/v2/health/live", [](const Request&, Response&) {});
  server.Get("/v2/health/ready", [&](const Request&, Response& response) { response.status = ready ? 200 : 503; });
  server.Get(modelPath + "/ready", [&](const Request& request, Response& response) {
    if (isOurs(request, response)) response.status = ready ? 200 : 503;
  });
  server.Get(modelPath, [&](const Request& request, Response& response) {
    if (isOurs(request, response)) answer(response, 200, metadata);
  });
  // Reading the body here keeps the library from taking it for a form, which is what curl calls it by default.
  server.Post(modelPath + "/infer",
              [&](const Request& request, Response& response, const httplib::ContentReader& read) {
                try {
                  std::string body;
                  const bool whole = !request.is_multipart_form_data() && read([&](const char* data, std::size_t size) {
                    return body.append(data, size).size() <= kMaxBodyBytes;
                  });
                  if (!whole) throw kserve::BadRequest("the body is incomplete, a form, or over 256 MiB");
                  if (isOurs(request, response)) infer(model, request, body, response);
                } catch (const poprt::UnrecoverableRuntimeError& error) {
                  ready = false;
                  answer(response, 500, {{"error", error.what()}});
                } catch (const poprt::DeviceError& error) {
                  answer(response, 503, {{"error", error.what()}});
                } catch (const std::exception& error) {
                  answer(response, 400, {{"error", error.what()}});
                }
              });

  server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server.set_payload_max_length(kMaxBodyBytes);
  server.set_tcp_nodelay(true);
  // The library's default would let a second service share the port.
  server.set_socket_options([](int socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  const int bound = port == 0                                ? server.bind_to_any_port("127.0.0.1")
                    : server.bind_to_port("127.0.0.1", port) ? port
                                                             : -1;
  if (bound < 0) throw std::runtime_error("cannot listen on port " + std::to_string(port));
  std::cout << "Listening on 127.0.0.1:" << bound << '\n' << std::flush;
  server.listen_after_bind();
}

}  // namespace

int main(int argc, char** argv) try {
  const bool batches = argc == 5 && argv[4] == std::string("--dynamic_batching");
  const auto port = argc == 4 || batches ? numberIn<uint16_t>(argv[3]) : std::nullopt;
  if (!port) {
    std::cerr << "usage: http_service NAME ARCHIVE PORT [--dynamic_batching]\n";
    return 2;
  }
  serve(argv[1], argv[2], *port, batches);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
