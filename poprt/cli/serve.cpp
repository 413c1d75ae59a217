#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "poprt/cli/commands.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::cli {

void becomeServer(std::vector<std::string> arguments) {
  std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("poprt-server");
  std::vector<char*> words = {program.data()};
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  ::execv(program.c_str(), words.data());
  fail("cannot run '{}': {}", program, std::generic_category().message(errno));
}

}  // namespace poprt::cli
