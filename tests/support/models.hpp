#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"
#include "tests/support/tensors.hpp"

namespace poprt::test {

using compiler::Compiler;
using compiler::CompilerOptions;

/// Serializes a graph, and any functions after it, that are written in ONNX's text syntax.
std::string onnxModel(const std::string& graph, int opset = 18);

/// A model that adds an initializer `w`, four floats of external data with these keys, to its input `x`.
std::string modelWithExternalData(const std::map<std::string, std::string>& keys);

/// A model that adds these weights, which it holds as raw data, to its input `x`.
std::string modelWithRawWeights(const std::vector<float>& weights);

/// Takes the inputs, and gives the outputs, in the model's order.
std::vector<Array> execute(runtime::BaseRunner& runner, const std::vector<Array>& inputs);

/// The same through ModelRunner::run, which a model with open axes needs.
std::vector<Array> runShaped(runtime::ModelRunner& runner, const std::vector<Array>& inputs);

/// A runner with POPRT_SIMULATOR set to this.
runtime::ModelRunner runnerOn(const char* simulator, const std::shared_ptr<Executable>& executable);

/// The outputs of `fast` and of `tiles`, which must count the same cycles.
std::array<std::vector<Array>, 2> runOnBothSimulators(const std::shared_ptr<Executable>& executable,
                                                      const std::vector<Array>& inputs);

std::vector<Array> compileAndRun(const std::string& model, const std::vector<Array>& inputs,
                                 const CompilerOptions& options = {}, const std::vector<std::string>& outputs = {});

}  // namespace poprt::test
