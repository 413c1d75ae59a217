// The operators on strings.
#include "poprt/compiler/onnx/operators/strings.hpp"

#include <algorithm>
#include <bit>

#include "poprt/compiler/onnx/operators/lookup_table.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

Value textOf(OnnxNode& node) { return node.provenance.text.text(node.graph); }
Value oneString(OnnxNode& node, std::string string) {
  return node.provenance.text.add(node.graph, StringArray{{}, {std::move(string)}});
}
Value asVector(Builder& graph, Value x) { return graph.reshape(x, {graph.typeOf(x).elements()}); }

Value stringInput(OnnxNode& node, std::size_t index = 0) {
  if (node.inputType(index).element != DataType::STRING)
    fail("it takes strings, not {}", toString(node.inputType(index)));
  return node.input(index);
}

std::vector<Value> broadcastTogether(Builder& graph, Value a, Value b) {
  const Sizes shape = broadcastShapes(graph.shapeOf(a), graph.shapeOf(b));
  return {graph.broadcast(a, shape), graph.broadcast(b, shape)};
}

/// Measures the new strings, and then writes them.
SpelledStrings spellStrings(OnnxNode& node, SpellStrings spell, Value text, std::vector<Value> sources) {
  Builder& graph = node.graph;
  const Sizes shape = graph.shapeOf(sources[0]);
  sources.insert(sources.begin(), text);
  spell.measures = true;
  const Value lengths = asVector(graph, graph.emit(spell, sources));
  spell.measures = false;
  spell.bytes = node.sizesIn(graph.reduce(lengths, Reduction::kSum, {0}), "the length of its strings").at(0);
  const Value offsets = graph.apply(kSubtract, {graph.emit(CumulativeSum{0}, {lengths}), lengths});
  const Value spans = graph.apply(kAdd, {graph.apply(kMultiply, offsets, StringSpan::kOffsetUnit), lengths});
  return {graph.emit(spell, sources), graph.reshape(spans, shape)};
}

Value newStrings(OnnxNode& node, const SpellStrings& spell, std::vector<Value> sources) {
  return node.provenance.text.add(node.graph, spellStrings(node, spell, textOf(node), std::move(sources)));
}

std::vector<std::string> inLowerCase(OnnxNode& node, std::vector<std::string> words) {
  Builder& graph = node.graph;
  const SpelledStrings given = SpelledStrings::of(graph, {{std::ssize(words)}, words});
  const SpelledStrings lower = spellStrings(node, {.lowersCase = true}, given.text, {given.strings(graph)});
  const Bytes text = graph.freeze(lower.text).evaluate();
  for (auto word = words.begin(); const int64_t span : graph.freeze(lower.spans).values<int64_t>())
    *word++ = std::bit_cast<StringSpan>(span).in(text.text());
  return words;
}

/// Refuses a malformed pattern now, and not in the first request.
void checkPattern(const std::string& pattern) {
  const Constant noText({DataType::U8, {0}}, Bytes());
  const StringSpan empty;
  Constant::fold("pattern", MatchStrings{.pattern = pattern},
                 {noText, {{DataType::STRING}, Bytes::copyOf(&empty, sizeof(empty))}});
}

struct Pieces {
  Value strings;  // With a last axis that the longest list fills.
  Value counts;
};

Pieces splitIntoPieces(OnnxNode& node, SplitStrings split, Value filler) {
  Builder& graph = node.graph;
  const Value text = textOf(node);
  const Value counts = graph.emit(split, {text, stringInput(node)});
  const Value most = graph.apply(kMax, graph.reduce(asVector(graph, counts), Reduction::kMax, {0}), 0);
  split.width = node.sizesIn(most, "the number of its pieces").at(0);
  return {graph.emit(split, {text, node.input(), filler}), counts};
}

Results stringConcat(OnnxNode& node) {
  return newStrings(node, {}, broadcastTogether(node.graph, stringInput(node, 0), stringInput(node, 1)));
}

Results regexFullMatch(OnnxNode& node) {
  const MatchStrings match{.pattern = node.text("pattern", "")};
  checkPattern(match.pattern);
  return node.graph.emit(match, {textOf(node), stringInput(node)});
}

Results stringSplit(OnnxNode& node) {
  SplitStrings split{.patterns = {node.text("delimiter", "")}, .mostSplits = node.integer("maxsplit", -1)};
  split.method = split.patterns[0].empty() ? SplitStrings::kAtWhitespace : SplitStrings::kAtDelimiter;
  if (split.patterns[0].empty()) split.patterns.clear();
  const Pieces pieces = splitIntoPieces(node, split, oneString(node, ""));
  return std::vector{pieces.strings, pieces.counts};
}

/// Puts ASCII's "start of text" before each list, and its "end of text" after the last token.
Value withMarks(OnnxNode& node, const Pieces& tokens, Value filler) {
  Builder& graph = node.graph;
  const int64_t rank = graph.typeOf(tokens.strings).rank();
  const Sizes none(rank, 0);
  Sizes one = none;
  one.set(-1, 1);
  const Value longer = graph.pad(tokens.strings, none, one, filler);
  Sizes column = graph.shapeOf(tokens.counts);
  column.push_back(1);
  const Value isEnd =
      graph.apply(kEqual, {graph.ramp(1, 0, graph.typeOf(longer).size(-1)), graph.reshape(tokens.counts, column)});
  const Value ended = selectStrings(graph, isEnd, oneString(node, "\x03"), longer);
  const Value marked = graph.pad(ended, one, none, oneString(node, "\x02"));
  // Where no string has a token, there are no marks either.
  const Size width = graph.typeOf(tokens.strings).size(-1);
  return graph.slice(marked, rank - 1, 0, width + minOf(width, 1) * 2);
}

Results tokenizer(OnnxNode& node) {
  SplitStrings split{.shortest = node.required<int64_t>("mincharnum")};
  split.patterns = node.attribute<std::vector<std::string>>("separators").value_or(std::vector<std::string>());
  const std::string expression = node.text("tokenexp", "");
  const bool takesCharacters = split.patterns == std::vector<std::string>{""};
  split.method = takesCharacters || split.patterns.empty() ? SplitStrings::kIntoMatches : SplitStrings::kAtSeparators;
  if (takesCharacters) split.patterns = {"(?s)."};
  if (split.patterns.empty()) split.patterns = {expression};
  std::ranges::for_each(split.patterns, checkPattern);
  const Value filler = oneString(node, node.required<std::string>("pad_value"));
  const Pieces tokens = splitIntoPieces(node, split, filler);
  return node.flag("mark") ? withMarks(node, tokens, filler) : tokens.strings;
}

/// If none is left, the result is one empty string.
Value withoutStopWords(OnnxNode& node, Value words, Value compared, const std::vector<std::string>& stopWords) {
  Builder& graph = node.graph;
  const Value isKept = graph.apply(kLess, positionsAmong(node, compared, stopWords), 0);
  const Value total = graph.reduce(graph.cast(isKept, DataType::S64), Reduction::kSum, {0});
  const Size count = node.sizesIn(total, "the number of words that it keeps").at(0);
  const Value kept = graph.emit(Gather{0}, {words, graph.emit(TruePositions{count}, {isKept})});
  return graph.slice(graph.pad(kept, {0}, {1}, oneString(node, "")), 0, 0, maxOf(count, 1));
}

Results stringNormalizer(OnnxNode& node) {
  Builder& graph = node.graph;
  const std::string action = node.text("case_change_action", "NONE");
  if (action != "NONE" && action != "LOWER" && action != "UPPER") fail("unknown case_change_action '{}'", action);
  if (const std::string locale = node.text("locale", ""); locale.starts_with("tr") || locale.starts_with("az"))
    fail("locale '{}' has rules of its own for the case of i, which are not supported", locale);
  const int64_t rank = node.inputType().rank();
  if (rank != 1 && rank != 2) fail("it takes [C] or [1,C], not {}", toString(node.inputType().shape));
  if (rank == 2) graph.requireEqual(node.inputType().size(0), 1, "takes one row of strings");

  Value words = asVector(graph, stringInput(node));
  const bool isCaseSensitive = node.flag("is_case_sensitive");
  if (const auto stopWords = node.attribute<std::vector<std::string>>("stopwords"); stopWords && !stopWords->empty()) {
    words = isCaseSensitive ? withoutStopWords(node, words, words, *stopWords)
                            : withoutStopWords(node, words, newStrings(node, {.lowersCase = true}, {words}),
                                               inLowerCase(node, *stopWords));
  }
  if (action != "NONE")
    words = newStrings(node, {.lowersCase = action == "LOWER", .raisesCase = action == "UPPER"}, {words});
  return graph.withRank(words, rank);
}

}  // namespace

Value areEqualStrings(OnnxNode& node, Value a, Value b) {
  const std::vector<Value> pair = broadcastTogether(node.graph, a, b);
  return node.graph.emit(EqualStrings(), {textOf(node), pair[0], pair[1]});
}

Value selectStrings(Builder& graph, Value condition, Value ifTrue, Value ifFalse) {
  const auto asBits = [&](Value strings) {
    if (graph.typeOf(strings).element != DataType::STRING) fail("cannot combine strings with numbers");
    return graph.emit(Reinterpret{DataType::S64}, {strings});
  };
  const std::vector operands = {condition, asBits(ifTrue), asBits(ifFalse)};
  return graph.emit(Reinterpret{DataType::STRING}, {graph.apply(kSelect, operands)});
}

Value convertStrings(OnnxNode& node, Value x, DataType element) {
  Builder& graph = node.graph;
  const DataType from = graph.typeOf(x).element;
  if (element == DataType::STRING) return newStrings(node, {}, {graph.cast(x, computeType(wideTypeOf(from)))});
  const DataType parsed = element == DataType::U64         ? element
                          : isInteger(wideTypeOf(element)) ? DataType::S64
                                                           : DataType::F64;
  return graph.emit(ParseStrings{.element = parsed}, {textOf(node), x});
}

LoweringTable stringOperators() {
  return {
      {"RegexFullMatch", regexFullMatch, kTakesStrings},      {"StringConcat", stringConcat, kTakesStrings},
      {"StringNormalizer", stringNormalizer, kTakesStrings},  {"StringSplit", stringSplit, kTakesStrings},
      {"com.microsoft::Tokenizer", tokenizer, kTakesStrings},
  };
}

}  // namespace poprt::compiler::onnx
