// Reads the values of flags.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poprt/cli/formats/python_literal.hpp"
#include "poprt/compiler/compiler_options.hpp"
#include "poprt/error.hpp"

namespace poprt::cli {

class UsageError : public Error {
 public:
  using Error::Error;
};

/// The values of a flag that takes NAME=VALUE, by name. One that was typed is a word, whose text is parsed once its
/// type is known. A configuration file can also give a list or a dictionary.
using Assignments = std::map<std::string, formats::Literal>;

/// Takes Python's spellings and YAML's.
std::optional<bool> parseTruth(std::string word);

/// Splits each NAME=VALUE. The flag tells which side may hold further equals signs.
Assignments parseAssignments(const std::vector<std::string>& items, std::string_view flag);

/// For a flag whose values are single words, such as paths.
std::map<std::string, std::string> wordsOf(const Assignments& assignments, std::string_view flag);

/// Reads sizes from a list, or from a word such as "1,128", which may be in brackets.
std::vector<int64_t> parseSizes(const formats::Literal& value, std::string_view flag);

/// Reads the .npy file of each NAME=FILE.
std::map<std::string, compiler::BoundInput> readTensors(const Assignments& files, std::string_view flag);

/// For --bind, where a value may also be a number, true or false.
std::map<std::string, compiler::BoundInput> readBindings(const Assignments& values);

/// By its name, in any letter case. Any other file is taken for an archive.
bool isOnnxFile(const std::string& path);

/// Sets the field that `key` names in snake_case.
void setOption(compiler::CompilerOptions& options, const std::string& key, const formats::Literal& value);

}  // namespace poprt::cli
