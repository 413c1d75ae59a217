#include "poprt/runtime/host_tensor.hpp"

#include "runtime/base/fail.hpp"

namespace poprt::runtime {

const void* HostTensor::dataOfType(popef::DataType type) const {
  if (type != info.dataType()) fail("the tensor is {}, and cannot be read as {}", toString(info), toString(type));
  return memory.data.get();
}

}  // namespace poprt::runtime
