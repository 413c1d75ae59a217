#include "poprt/compiler/compiler.hpp"

#include <format>
#include <sstream>

#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "poprt/compiler/options/option_fields.hpp"
#include "poprt/python/arrays.hpp"
#include "poprt/python/description.hpp"
#include "poprt/python/gil.hpp"

namespace poprt::python {
namespace {

using compiler::Compiler;
using compiler::CompilerOptions;

/// The fields that the command line's list leaves out, apart from tensors and cuts.
void forEachPlainOption(const auto& visit) {
  compiler::forEachOptionField(
      [&](compiler::OptionField field, auto member) { visit(std::string(field.key).c_str(), member); });
  visit("input_shapes", &CompilerOptions::inputShapes);
  visit("dimensions", &CompilerOptions::dimensions);
  visit("batch_size", &CompilerOptions::batchSize);
  visit("fp8_input_ranges", &CompilerOptions::fp8InputRanges);
}

popef::DataType typeOfArray(nb::handle array) {
  using enum popef::DataType;
  for (const popef::DataType type : {F32, F64, F16, BOOL, S8, S16, S32, S64, U8, U16, U32, U64}) {
    if (array.attr("dtype").equal(numPyTypeOf(type))) return type;
  }
  throw Error(
      std::format("an array of {} cannot be given to the compiler", nb::str(nb::object(array.attr("dtype"))).c_str()));
}

std::map<std::string, compiler::BoundInput> tensorsIn(const nb::dict& arrays) {
  std::map<std::string, compiler::BoundInput> tensors;
  for (const auto [name, given] : arrays) {
    Owners owners;
    const nb::object array = nb::module_::import_("numpy").attr("asarray")(given);
    const runtime::HostTensor tensor = tensorFrom(array, typeOfArray(array), owners);
    tensors[textOf(name)] = {tensor.info,
                             {static_cast<const char*>(tensor.memory.data.get()), tensor.memory.dataSizeBytes}};
  }
  return tensors;
}

CompilerOptions compilerOptionsOf(nb::handle given) {
  CompilerOptions options;
  forEachPlainOption([&](const char* name, auto member) {
    const nb::object value = given.attr(name);
    if (std::string_view(name) != "opaque_blobs" && !nb::try_cast(value, options.*member))
      throw nb::type_error(std::format("the option {} cannot be {}", name, nb::repr(value).c_str()).c_str());
  });
  for (const auto [name, blob] : nb::cast<nb::dict>(given.attr("opaque_blobs")))
    options.opaqueBlobs[textOf(name)] = textOf(blob);
  options.boundInputs = tensorsIn(nb::cast<nb::dict>(given.attr("bound_inputs")));
  options.calibrationInputs = tensorsIn(nb::cast<nb::dict>(given.attr("calibration_inputs")));
  using Cut = std::tuple<std::string, int64_t, int64_t>;
  for (const auto& [node, device, stage] : nb::cast<std::vector<Cut>>(given.attr("sharding_cuts")))
    options.shardingCuts.push_back({node, device, stage});
  return options;
}

nb::dict defaultOptions() {
  const CompilerOptions options;
  nb::dict defaults;
  forEachPlainOption([&](const char* name, auto member) { defaults[nb::str(name)] = options.*member; });
  return defaults;
}

/// Calls `compile(model, outputs, options)` without the GIL. Ctrl-C stops it at its next step.
auto callCompiler(nb::handle model, const nb::list& outputs, nb::handle given, const auto& compile) {
  const std::string source = textOf(model);
  std::vector<std::string> names;
  for (const nb::handle name : outputs) names.push_back(textOf(name));
  CompilerOptions options = compilerOptionsOf(given);
  const nb::object logger = given.attr("compilation_progress_logger");
  WithoutGil released;
  options.compilationProgressLogger = [&](int done, int total) {
    if (released.isInterrupted()) released.rethrowInterruption();
    if (logger.is_none()) return;
    const nb::gil_scoped_acquire held;
    logger(done, total);
  };
  return compile(source, names, options);
}

nb::tuple formsOf(const compiler::Report& report) {
  return nb::make_tuple(toPython(report.text), toPython(report.json), toPython(report.html));
}

void bindExecutable(nb::module_& module) {
  nb::class_<Executable>(module, "Executable", "A compiled model, ready for any number of runners and sessions.")
      .def(
          "__init__",
          [](Executable* self, nb::handle archive) {
            const bool isContents = nb::isinstance<nb::bytes>(archive);
            std::string text =
                textOf(isContents ? nb::borrow(archive) : nb::module_::import_("os").attr("fspath")(archive));
            const WithoutGil released;
            isContents ? new (self) Executable(std::make_shared<std::istringstream>(std::move(text)))
                       : new (self) Executable(text);
          },
          nb::arg("archive"), "Reads a .popef archive, from a path or from its bytes.")
      .def(
          "save",
          [](const Executable& self, nb::handle path) {
            const std::string file = textOf(nb::module_::import_("os").attr("fspath")(path));
            const WithoutGil released;
            self.save(file);
          },
          nb::arg("path"), "Writes the archive. An existing file is replaced only once the new one is complete.")
      .def(
          "get_opaque_blobs",
          [](Executable& self) {
            nb::dict blobs;
            for (const auto& [name, blob] : self.getOpaqueBlobs())
              blobs[toPython(name)] = nb::bytes(blob.data(), blob.size());
            return blobs;
          },
          "What CompilerOptions.opaque_blobs stored.");
}

}  // namespace

void bindCompiler(nb::module_& module) {
  bindExecutable(module);
  module.def("default_options", defaultOptions);
  module.def("describe", [](nb::handle model) { return toPython(Compiler::describe(textOf(model))); });
  module.def("compile", [](nb::handle model, const nb::list& outputs, nb::handle options) {
    return callCompiler(model, outputs, options, Compiler::compile);
  });
  module.def("compile_and_export", [](nb::handle model, const nb::list& outputs, nb::handle path, nb::handle options) {
    callCompiler(model, outputs, options,
                 [file = textOf(path)](const auto& source, const auto& names, const auto& settings) {
                   Compiler::compileAndExport(source, names, file, settings);
                 });
  });
  module.def("convert", [](nb::handle model, const nb::list& outputs, nb::handle options) {
    const std::string converted = callCompiler(model, outputs, options, Compiler::convert);
    return nb::bytes(converted.data(), converted.size());
  });
  module.def("report_on_model", [](nb::handle model, const nb::list& outputs, nb::handle options) {
    return formsOf(
        callCompiler(model, outputs, options, [](const auto&... arguments) { return Compiler::report(arguments...); }));
  });
  module.def("report_on_executable", [](Executable& executable) { return formsOf(Compiler::report(executable)); });
}

}  // namespace poprt::python
