#include <nanobind/stl/string.h>

#include "popef/Types.hpp"
#include "poprt/error.hpp"
#include "poprt/logging.hpp"
#include "poprt/python/arrays.hpp"
#include "poprt/python/bindings.hpp"
#include "poprt/python/gil.hpp"

namespace poprt::python {
namespace {

nb::str decodeUtf8(std::string_view text, const char* errorHandler) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), errorHandler);
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

void setError(const char* type, const std::exception& error, const auto&... more) {
  const nb::str message = decodeUtf8(error.what(), "backslashreplace");
  const nb::object raised = nb::module_::import_("poprt.errors").attr(type)(message, more...);
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

void translateException(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const UnboundInputError& error) {
    nb::list inputs;
    for (const std::string& input : error.getInputs()) inputs.append(toPython(input));
    setError("UnboundInputError", error, inputs);
  } catch (const CancelledError& error) {
    setError("CancelledError", error);
  } catch (const DeadlineError& error) {
    setError("DeadlineError", error);
  } catch (const DeviceError& error) {
    setError("DeviceError", error);
  } catch (const Error& error) {
    setError("Error", error);
  } catch (const popef::Error& error) {
    setError("Error", error);
  }
}

}  // namespace

nb::str toPython(std::string_view text) { return decodeUtf8(text, "surrogateescape"); }

std::string textOf(nb::handle object) {
  if (nb::isinstance<nb::bytes>(object)) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    return {bytes.c_str(), bytes.size()};
  }
  if (!nb::isinstance<nb::str>(object))
    throw Error(std::string("expected a string, not ") + nb::type_name(object.type()).c_str());
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

}  // namespace poprt::python

NB_MODULE(_core, module) {  // NOLINT
  namespace nb = nanobind;
  namespace python = poprt::python;
  nb::set_leak_warnings(false);  // A session in a global variable is no leak.
  nb::register_exception_translator(python::translateException);
  python::importNumPy();
  python::watchInterpreter();
  module.attr("VERSION") = POPRT_VERSION;
  module.def("set_log_level", [](const std::string& name) { poprt::logging::setLogLevel(name); });
  python::bindCompiler(module);
  python::bindRunners(module);
  python::bindSession(module);
}
