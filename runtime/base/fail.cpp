#include "runtime/base/fail.hpp"

namespace poprt::base {

void throwFormatted(std::string_view format, std::format_args arguments) {
  throw Error(std::vformat(format, arguments));
}

}  // namespace poprt::base
