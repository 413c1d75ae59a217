// Between NumPy's arrays and the runtime's values.
#pragma once

#include <vector>

#include "poprt/python/bindings.hpp"
#include "poprt/runtime/host_value.hpp"

namespace poprt::python {

void importNumPy();

/// A type that NumPy lacks comes from the package ml_dtypes.
nb::object numPyTypeOf(popef::DataType type);

/// Objects that must live for as long as tensors point into them.
using Owners = std::vector<nb::object>;

/// An array must have the element type, and is copied only if it is not contiguous. A list is converted.
runtime::HostTensor tensorFrom(nb::handle object, popef::DataType type, Owners& owners);

/// As ONNX Runtime takes them: a sequence as a list, a map as a dict, and an empty optional as None.
runtime::HostValue valueFrom(nb::handle object, const popef::ValueInfo& info, Owners& owners);

/// The array shares the tensor's memory.
nb::object toPython(const runtime::HostTensor& tensor);
nb::object toPython(const runtime::HostValue& value);

/// Of an array that is contiguous.
runtime::TensorMemoryView memoryOf(nb::handle object);

}  // namespace poprt::python
