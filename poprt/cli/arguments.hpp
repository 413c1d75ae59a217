// Reads the values of flags.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/error.hpp"

namespace poprt::cli {

class UsageError : public Error {
 public:
  using Error::Error;
};

/// Splits each NAME=VALUE at its first equals sign. `flag` is for errors.
std::map<std::string, std::string> parseAssignments(const std::vector<std::string>& items, std::string_view flag);

/// Reads sizes such as "1,128", which may be in brackets.
std::vector<int64_t> parseSizes(std::string_view text, std::string_view flag);

/// Reads the .npy file of each NAME=FILE.
std::map<std::string, compiler::BoundInput> readTensors(const std::vector<std::string>& items, std::string_view flag);

/// Sets the field that `key` names in snake_case.
void setOption(compiler::CompilerOptions& options, const std::string& key, const std::string& value);

}  // namespace poprt::cli
