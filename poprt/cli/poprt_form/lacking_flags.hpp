#pragma once

#include <string_view>

namespace poprt::cli::poprt_form {

/// Throws if this is a flag of Graphcore's PopRT that we lack. It may be followed by `=` and a value.
void refuseIfLacking(std::string_view flag);

}  // namespace poprt::cli::poprt_form
