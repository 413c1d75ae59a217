// Any bytes are refused with a poprt::Error, or compile and run.
#include "poprt/compiler/compiler.hpp"
#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/error.hpp"
#include "poprt/logging.hpp"
#include "tests/fuzz/serve.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace poprt;  // NOLINT(google-build-using-namespace)
  const std::string model(data, size);
  if (model.find('\0') == std::string::npos && model.find('\x08') == std::string::npos)
    return -1;  // It might be a path.
  logging::setLogLevel(logging::Level::Off);
  compiler::CompilerOptions options;
  options.showCompilationProgressBar = false;
  options.ipuVersion = size % 5 == 0 ? "ipu21" : "cpu";
  options.precision = std::array{"fp32", "fp32", "fp16", "fp8"}[size % 4];
  if (options.precision == "fp8") options.fp8InputRanges["*"] = 8;
  try {
    const compiler::Graph graph =
        compiler::onnx::importModel(model, {}, options, compiler::onnx::OpenAxes::kApart).graph;
    if (graph.nodes.size() < 1000 && std::ranges::all_of(graph.nodes, test::isSmall, &compiler::Node::type)) {
      test::serve(compiler::Compiler::compile(model, {}, options));
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
