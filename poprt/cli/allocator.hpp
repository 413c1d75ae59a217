#pragma once

#include <string>

namespace poprt::cli {

/// "tbbmalloc", "glibc", "jemalloc", "tcmalloc", or the file that this process's malloc comes from.
std::string activeAllocator();

}  // namespace poprt::cli
