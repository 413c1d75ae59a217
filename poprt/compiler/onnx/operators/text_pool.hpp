#pragma once

#include <string>
#include <vector>

#include "poprt/compiler/ir/builder.hpp"

namespace poprt::compiler::onnx {

/// A constant tensor of strings.
struct StringArray {
  Shape shape;
  std::vector<std::string> strings;
};

/// Strings with a text of their own. runtime/program/strings.hpp explains texts and spans.
struct SpelledStrings {
  Value text;
  Value spans;  // As int64.

  static SpelledStrings of(Builder& graph, const StringArray& array);
  Value strings(Builder& graph) const { return graph.emit(Reinterpret{DataType::STRING}, {spans}); }
};

/// The one text in which all strings of a graph lie. It only grows, so a span stays valid wherever operators move it,
/// and they need not know of the text.
class TextPool {
 public:
  /// The strings, as spans of this text.
  Value add(Builder& graph, const SpelledStrings& more);
  Value add(Builder& graph, const StringArray& array) { return add(graph, SpelledStrings::of(graph, array)); }

  /// With all that has been added so far.
  Value text(Builder& graph);

 private:
  std::vector<Value> pieces_;
  Size bytes_;
};

}  // namespace poprt::compiler::onnx
