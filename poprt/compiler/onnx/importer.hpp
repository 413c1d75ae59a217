#pragma once

#include <set>
#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/interpreter.hpp"
#include "poprt/compiler/onnx/input_shapes.hpp"

namespace poprt::compiler::onnx {

/// A constant where it enters a node that is not folded away.
struct ConstantUse {
  std::string node;
  Constant constant;
};

struct ImportedModel {
  Graph graph;
  std::vector<std::string> files;  // The model and its external data.
  std::optional<Packing> packing;
  std::vector<ConstantUse> constantUses;  // Only with CompilerOptions::pack.
  InputSizes inputs;
  popef::ModelDescription description;
  std::string whyNotForTiles;  // If the inputs are fixed, but the graph could not be.
  std::set<std::string> warnings;
};

std::vector<DeclaredInput> declaredInputsOf(const std::string& model);
popef::ModelDescription describeModel(const std::string& model);

/// Checks a tensor against the type that it must have. The constant points into `given`.
Constant constantOf(const TensorType& type, const BoundInput& given);

/// Checks each tensor against the graph's input of its name. The values point into `given`.
InputValues valuesOfInputs(const Graph& graph, const std::map<std::string, BoundInput>& given);

/// Lowers the part of an ONNX model that `outputs` need. The arguments are those of Compiler::compile. If `model` holds
/// the bytes, the graph's constants point into it.
///
/// If open axes are refused, the graph is fixed, and loops and recurrent layers are unrolled, as the tiles need. If
/// not, it is the same wherever that costs little, and otherwise has control steps.
ImportedModel importModel(const std::string& model, const std::vector<std::string>& outputs,
                          const CompilerOptions& options, OpenAxes openAxes = OpenAxes::kRefused);

}  // namespace poprt::compiler::onnx
