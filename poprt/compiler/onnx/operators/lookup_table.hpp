// Tables that a node holds in its attributes: labels, categories and vocabularies.
#pragma once

#include <variant>

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

/// A list of strings, or a vector of numbers.
using Column = std::variant<std::vector<std::string>, Constant>;

/// The first of these attributes that is not empty. All of them count as read.
std::optional<Column> optionalColumnIn(OnnxNode& node, std::initializer_list<std::string_view> names);
Column columnIn(OnnxNode& node, std::initializer_list<std::string_view> names);
std::vector<double> numbersIn(OnnxNode& node, std::initializer_list<std::string_view> names);  // Perhaps none.

int64_t lengthOf(const Column& column);
Value tensorOf(OnnxNode& node, const Column& column);

/// int64: the position of each element among the keys, or -1. Of equal keys the last counts, and NaN finds NaN.
Value positionsAmong(OnnxNode& node, Value x, const Column& keys);

/// What that gives for the keys themselves.
Shape positionsInItself(const Column& keys);

/// As positionsAmong, for the rows of an int64 tensor, among keys that lie end to end. It gives the keys' `results`, or
/// -1.
Value lookUpRows(Builder& graph, Value rows, const Shape& keys, const Shape& results);

}  // namespace poprt::compiler::onnx
