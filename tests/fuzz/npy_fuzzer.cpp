// Any bytes are refused with an error of ours, or give an array that survives being written and read.
#include <cstdlib>
#include <sstream>

#include "poprt/cli/formats/npy.hpp"
#include "poprt/error.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using popef::io::Bytes;
  poprt::cli::formats::Array array;
  try {
    array = poprt::cli::formats::parseNpy(Bytes::copyOf(data, size));
  } catch (const poprt::Error&) {
    return 0;
  }
  std::ostringstream file;
  writeNpy(array, file);
  const poprt::cli::formats::Array again =
      poprt::cli::formats::parseNpy(Bytes::copyOf(file.view().data(), file.view().size()));
  if (again.info != array.info || again.data.text() != array.data.text()) std::abort();
  return 0;
}
