#pragma once

#include <future>

#include "poprt/server/grpc/methods.hpp"
#include "poprt/server/http/routes.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {

/// The server without its sockets. For each of several datatypes, the model of that name gives its input `x` back as
/// `y`. `sum` adds up a sequence's inputs.
class MockService {
 public:
  MockService() : service_({.sources = {folder_ / ""}, .maxBodyBytes = 1 << 20}) {
    for (const auto& [name, type] : {std::pair("BOOL", "bool"),
                                     {"BYTES", "string"},
                                     {"FP32", "float"},
                                     {"FP64", "double"},
                                     {"FP16", "float16"},
                                     {"BF16", "bfloat16"},
                                     {"INT8", "int8"},
                                     {"UINT64", "uint64"}})
      folder_.write(formatted("{}.onnx", name),
                    onnxModel(formatted("g ({0}[n,m] x) => ({0}[n,m] y) {{ y = Identity(x) }}", type)));
    folder_.write(
        "sum/1/model.onnx",
        onnxModel("g (float[1,2] x, float[1,2] s) => (float[1,2] y, float[1,2] t) { y = Add(x, s)  t = Identity(y) }"));
    folder_.write("sum/config.pbtxt", "sequence_batching { state { input_name: 's' output_name: 't' } }");
    service_.start();
  }

  server::HttpReply overHttp(server::HttpRequest request, std::string body) try {
    request.body = std::make_shared<const std::string>(std::move(body));
    checkHeader(service_, request);
    const auto promise = std::make_shared<std::promise<server::HttpReply>>();
    route(service_, request, [promise](server::HttpReply reply) { promise->set_value(std::move(reply)); });
    return promise->get_future().get();
  } catch (const Error&) {
    return server::HttpReply::of(server::Refusal::of(std::current_exception()));
  }

  using GrpcAnswer = std::variant<std::string, server::Refusal>;
  GrpcAnswer overGrpc(std::string_view method, std::string_view message) try {
    checkCall(service_, method, "");
    const auto promise = std::make_shared<std::promise<GrpcAnswer>>();
    callMethod(service_, method, message, {}, [promise](GrpcAnswer answer) { promise->set_value(std::move(answer)); });
    return promise->get_future().get();
  } catch (const server::Refusal& refusal) {
    return refusal;
  }

 private:
  Folder folder_;
  server::Service service_;
};

}  // namespace poprt::test
