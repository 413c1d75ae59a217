// What the classifiers and regressors of ai.onnx.ml share. Where ONNX is vague, they do as ONNX Runtime does, which is
// what exporters are tested against.
#pragma once

#include "poprt/compiler/onnx/operators/lookup_table.hpp"

namespace poprt::compiler::onnx {

enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };  // As TreeEnsemble numbers them.

PostTransform postTransformOf(OnnxNode& node);

/// The first input as [N, F], of which a vector is one row. If `width` is given, F must be that.
Value rowsOfFeatures(OnnxNode& node, DataType element, std::optional<int64_t> width = {});

/// For [N, C]. One score alone is changed only by kProbit.
Value transformScores(Builder& graph, Value scores, PostTransform transform);

/// [N, 1] -> [N, 2], from the score of the second of two classes. That of the first is its negative, or 1 less it.
Value scoresOfBothClasses(Builder& graph, Value score, PostTransform transform, bool isProbability);

/// [N]: the label of each row's first largest score.
Value labelsOfLargest(OnnxNode& node, const Column& labels, Value scores);

/// [N]: the second of two labels where a score [N, 1] is above the threshold.
Value labelsByThreshold(OnnxNode& node, const Column& labels, Value score, double threshold);

}  // namespace poprt::compiler::onnx
