#include "poprt/cli/printing.hpp"

#include <format>

namespace poprt::cli {

std::string printable(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    result += code < ' ' || code == 0x7f ? std::format("\\x{:02x}", code) : std::string(1, character);
  }
  return result;
}

}  // namespace poprt::cli
