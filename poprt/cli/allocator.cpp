#include "poprt/cli/allocator.hpp"

#include <dlfcn.h>

#include <filesystem>

namespace poprt::cli {

std::string activeAllocator() {
  Dl_info source{};
  if (::dladdr(::dlsym(RTLD_DEFAULT, "malloc"), &source) == 0) return "unknown";
  const std::string file = std::filesystem::path(source.dli_fname).filename();
  for (const char* name : {"tbbmalloc", "jemalloc", "tcmalloc"}) {
    if (file.find(name) != std::string::npos) return name;
  }
  return file.starts_with("libc.") || file.starts_with("libc-") ? "glibc" : file;
}

}  // namespace poprt::cli
