#include "runtime/base/formatted.hpp"

namespace poprt::base {

std::string formatOutOfLine(std::string_view format, std::format_args arguments) {
  return std::vformat(format, arguments);
}

}  // namespace poprt::base
