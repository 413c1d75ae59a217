// Any message is answered, and never as a fault of the server's own. An input is a line with the method, and then the
// message.
#include "tests/poprt/server/mock_service.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static poprt::test::MockService service;
  const std::string_view input(data, size);
  const std::string_view method = input.substr(0, input.find('\n'));
  const auto answer = service.overGrpc(method, input.substr(std::min(size, method.size() + 1)));
  const auto* refusal = std::get_if<poprt::server::Refusal>(&answer);
  if (refusal != nullptr && refusal->status() == poprt::server::Status::kInternal) std::abort();
  return 0;
}
