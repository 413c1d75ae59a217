// The extension module poprt._core. The package beside it gives its names their public form.
#pragma once

#include <string>
#include <string_view>

#include <nanobind/nanobind.h>

namespace poprt::python {

namespace nb = nanobind;

void bindCompiler(nb::module_& module);
void bindRunners(nb::module_& module);
void bindSession(nb::module_& module);

/// Bytes that are not UTF-8 make the trip there and back, as they do in Python's file names.
nb::str toPython(std::string_view text);

/// Of a str, or of bytes.
std::string textOf(nb::handle object);

}  // namespace poprt::python
