// What an ONNX model declares. Nothing is compiled, so this also serves a model that we refuse.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "poprt/compiler/onnx/input_shapes.hpp"

namespace poprt::compiler::onnx {

struct ModelSummary {
  struct Tensor : DeclaredInput {
    std::optional<popef::DataType> element;  // Nothing unless it is a tensor of a type that we have.
  };

  std::string name;
  std::vector<std::pair<std::string, int64_t>> opsets;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  int64_t nodes = 0;                         // Of the main graph.
  std::map<std::string, int64_t> operators;  // How many of those nodes each has.
};

ModelSummary summarizeModel(const std::string& model);

/// One fact to a line.
std::string toText(const ModelSummary& summary);

}  // namespace poprt::compiler::onnx
