#include "poprt/runtime/runtime_commons.hpp"

#include <cstring>
#include <new>

#include "popef/io/bytes.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {

TensorMemory::TensorMemory(int64_t dataSizeBytes) : dataSizeBytes(dataSizeBytes) {
  if (dataSizeBytes < 0) fail("cannot allocate a tensor of {} bytes", dataSizeBytes);
  try {
    data = popef::io::allocate(dataSizeBytes);
  } catch (const std::bad_alloc&) {
    fail("not enough memory for a tensor of {} bytes", dataSizeBytes);
  }
  std::memset(data.get(), 0, dataSizeBytes);
}

}  // namespace poprt::runtime
