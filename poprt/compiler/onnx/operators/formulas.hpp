// What the lowerings of several files share.
#pragma once

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

/// The positions in a flat tensor of the elements that indices along one axis pick, as in GatherElements.
Value flatPositions(Builder& graph, const TensorType& data, Value indices, int64_t axis);
Value takeAlongAxis(Builder& graph, Value data, Value indices, int64_t axis);

/// Which rows of the data, flattened to [rows, rest], tuples of indices pick, as in GatherND.
Value flatRows(Builder& graph, const TensorType& data, Value tuples, int64_t batchAxes);

/// An input that holds a shape, so that none of its sizes may be negative.
Sizes shapeFromInput(OnnxNode& node, std::size_t index);

/// For a value that must broadcast to `shape`, and not the other way round. An open axis that is not proven to suit it
/// is given its size, so that what the value is combined with keeps that shape.
Value broadcastWhereOpen(Builder& graph, Value value, const Sizes& shape);

/// For an axis that may be open although weights decide its size. A request in which it has another fails.
Value withSizeOf(Builder& graph, Value x, int64_t axis, const Size& size);

/// Along the last axis.
Value softmaxOf(Builder& graph, Value x);
Value logSoftmaxOf(Builder& graph, Value x);

/// Over all the axes from `axis` on, with no scale or bias.
Value standardize(Builder& graph, Value x, int64_t axis, float epsilon);

/// The mean over those axes, and one over the deviation, in float32.
std::pair<Value, Value> statisticsOf(Builder& graph, Value x, int64_t axis, float epsilon);

/// The term may be absent.
Value plus(Builder& graph, Value x, std::optional<Value> term);

/// From the highest power down.
Value polynomialOf(Builder& graph, Value x, std::initializer_list<double> coefficients);

Value geluByTanh(Builder& graph, Value x);

/// A cast that, unlike Builder's, stops at the ends of a narrow float's range.
Value saturatingCast(Builder& graph, Value x, DataType element);

/// As in NumPy, a vector is a row on the left and a column on the right, and that axis is not in the result. `multiply`
/// gets matrices.
Value multiplyAsNumPy(Builder& graph, Value left, Value right, const std::function<Value(Value, Value)>& multiply);

/// Reads strides, dilations, pads and auto_pad for the node's first input, [N, C, spatial...].
Window readWindow(OnnxNode& node, const Shape& size);

/// Reads the window and the groups, for weights [O, C / groups, window...].
Convolution readConvolution(OnnxNode& node, const TensorType& weights);

/// [O, C, window...] -> [window..., C, O]
Value withOutputsLast(Builder& graph, Value weights);

/// The primitive, on an input and weights in ONNX's layout.
Value emitConvolution(Builder& graph, Convolution primitive, Value x, Value weights, std::optional<Value> bias = {});

/// A convolution in ONNX's layout as a product of patches, for the types that the primitive does not take. `multiply`
/// gets [groups, rows, depth] and [groups, depth, columns], or without groups [pixels..., depth] and [depth, columns].
Value convolveByPatches(OnnxNode& node, Value x, Value weights, Value filler,
                        const std::function<Value(Value, Value)>& multiply);

/// One value for each channel, shaped to broadcast against [N, C, spatial...].
Value alongChannels(Builder& graph, Value values, int64_t rank);

}  // namespace poprt::compiler::onnx
