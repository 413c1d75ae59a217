#include "poprt/runtime/host_tensor.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"

namespace poprt::runtime {

HostTensor HostTensor::copyOf(const HostTensorView& view) {
  const int64_t bytes = view.info.sizeInBytes();
  if (std::cmp_not_equal(view.memory.dataSizeBytes, bytes) || (view.memory.data == nullptr && bytes > 0))
    fail("{} takes {} bytes, which its memory does not have", toString(view.info), bytes);
  HostTensor copy{view.info, TensorMemory(bytes)};
  std::copy_n(static_cast<const char*>(view.memory.data), bytes, static_cast<char*>(copy.memory.data.get()));
  return copy;
}

const void* HostTensor::dataOfType(popef::DataType type) const {
  if (type != info.dataType()) fail("the tensor is {}, and cannot be read as {}", toString(info), toString(type));
  return memory.data.get();
}

}  // namespace poprt::runtime
