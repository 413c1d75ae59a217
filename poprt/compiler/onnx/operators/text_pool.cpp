#include "poprt/compiler/onnx/operators/text_pool.hpp"

#include <bit>

namespace poprt::compiler::onnx {

SpelledStrings SpelledStrings::of(Builder& graph, const StringArray& array) {
  std::string text;
  Shape spans;
  for (const std::string& string : array.strings)
    spans.push_back(std::bit_cast<int64_t>(StringSpan::append(text, string)));
  return {graph.constant({{DataType::U8, {std::ssize(text)}}, Bytes::copyOf(text.data(), text.size())}),
          graph.indices(array.shape, spans)};
}

Value TextPool::add(Builder& graph, const SpelledStrings& more) {
  // What a body computes is gone after it, or on its next trip.
  if (graph.isUnderCondition() && graph[more.text].constant() == nullptr)
    fail("making new strings within a Loop, a Scan or an If is not supported");
  const Size start = std::exchange(bytes_, bytes_ + graph.typeOf(more.text).size(0));
  graph.requireAtMost(bytes_, StringSpan::kMaxTextBytes,
                      formatted("takes the strings past the limit of {} bytes", StringSpan::kMaxTextBytes));
  pieces_.push_back(more.text);
  if (isProvenEqual(start, 0)) return more.strings(graph);
  const Value shift = graph.apply(Opcode::kMultiply, graph.size(start), StringSpan::kOffsetUnit);
  return SpelledStrings{more.text, graph.apply(Opcode::kAdd, {more.spans, shift})}.strings(graph);
}

Value TextPool::text(Builder& graph) {
  const Value whole = pieces_.empty() ? graph.constant({{DataType::U8, {0}}, Bytes()}) : graph.concat(pieces_, 0);
  if (!graph.isUnderCondition()) pieces_ = {whole};
  return whole;
}

}  // namespace poprt::compiler::onnx
