// Any request is answered, and never as a fault of the server's own. An input is three lines, with the method, the path
// and Inference-Header-Content-Length, and then the body.
#include "tests/poprt/server/mock_service.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static poprt::test::MockService service;
  std::istringstream input(std::string(data, size));
  poprt::server::HttpRequest request;
  for (std::string* line : {&request.method, &request.target, &request.inferenceHeaderLength})
    std::getline(input, *line);
  if (service.overHttp(request, std::string(std::istreambuf_iterator(input), {})).status == 500) std::abort();
  return 0;
}
