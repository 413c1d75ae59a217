// The flags of Graphcore's PopRT that we lack.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "poprt/cli/formats/python_literal.hpp"

namespace poprt::cli::poprt_form {

/// Whether we lack the flag that this key names. Throws if so, unless the value is its default, which asks for nothing.
bool isLackingButHarmless(std::string_view key, const formats::Literal& value);

/// The arguments without such flags and their values.
std::vector<std::string> withoutLackingFlags(const std::vector<std::string>& arguments);

}  // namespace poprt::cli::poprt_form
