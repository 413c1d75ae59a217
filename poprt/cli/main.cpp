#include <csignal>
#include <iostream>

#include "poprt/cli/command_line.hpp"

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then fails a write, as a full disk does.
  return poprt::cli::runCommandLine({argv + 1, argv + argc}, std::cout, std::cerr);
}
