#include <csignal>
#include <cstdlib>
#include <iostream>

#include "poprt/cli/command_line.hpp"

namespace {

/// tbbmalloc's first realloc calls dlsym. If that realloc came from within dlerror, as it does while oneTBB starts,
/// glibc would go on to write to memory that dlsym has freed.
void reallocateOnce() {
  void* volatile memory = std::malloc(1);
  std::free(std::realloc(memory, 2));
}
[[gnu::section(".preinit_array"), gnu::used]] void (*const kBeforeAnyLibraryStarts)() = reallocateOnce;

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then fails a write, as a full disk does.
  return poprt::cli::runCommandLine({argv + 1, argv + argc}, std::cout, std::cerr);
}
