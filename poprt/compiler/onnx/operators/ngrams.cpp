// TfIdfVectorizer. Tokens become numbers, each n-gram is looked up as a row of those, and the hits are added up.
#include <algorithm>

#include "poprt/compiler/onnx/operators/lookup_table.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// The pool's n-grams of one length.
struct Ngrams {
  int64_t length = 0;
  Shape tokens;  // End to end.
  Shape columns;
};

/// `ids` has a number for each token of the pool.
std::vector<Ngrams> ngramsOfPool(OnnxNode& node, const Shape& ids, const Shape& columns) {
  auto starts = node.required<Shape>("ngram_counts");
  starts.push_back(std::ssize(ids));
  std::vector<Ngrams> all;
  int64_t column = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const Range range{starts[length - 1], starts[length]};
    if (range.begin < 0 || range.end < range.begin || range.end > std::ssize(ids) || range.size() % length != 0 ||
        range.size() / length > std::ssize(columns) - column)
      fail("its ngram_counts and ngram_indexes do not suit its pool");
    const auto first = columns.begin() + std::exchange(column, column + range.size() / length);
    all.push_back({length, {ids.begin() + range.begin, ids.begin() + range.end}, {first, columns.begin() + column}});
  }
  return all;
}

/// [rows, tokens]: the column of the n-gram that starts at each token, or -1.
Value columnsOfNgrams(Builder& graph, Value ids, const Ngrams& ngrams, int64_t stride) {
  const TensorType& type = graph.typeOf(ids);
  const int64_t reach = (ngrams.length - 1) * stride;
  const Value padded = graph.pad(ids, {0, 0}, {0, reach}, graph.indices({}, {-1}));
  const Value windows = graph.view(
      padded, {.shape = {type.size(0), type.size(1), ngrams.length}, .strides = {type.size(1) + reach, 1, stride}});
  return lookUpRows(graph, windows, ngrams.tokens, ngrams.columns);
}

/// float32 [rows, width]: how often each column is named in each row.
Value countColumns(Builder& graph, Value columns, int64_t width) {
  const Size rows = graph.typeOf(columns).size(0);
  const Size count = graph.typeOf(columns).elements();
  const Value cells = graph.apply(kAdd, {graph.apply(kMax, columns, 0), graph.ramp(2, 0, rows, width)});
  const Value hits = graph.cast(graph.apply(kLess, {graph.indices({}, {-1}), columns}), DataType::F32);
  const Value counts = graph.emit(Scatter{kAdd}, {graph.filled({DataType::F32, {rows * width, 1}}, 0),
                                                  graph.reshape(cells, {count}), graph.reshape(hits, {count, 1})});
  return graph.reshape(counts, {rows, width});
}

Value weighCounts(OnnxNode& node, Value counts, const Shape& columns) {
  Builder& graph = node.graph;
  const auto mode = node.required<std::string>("mode");
  if (mode != "TF" && mode != "IDF" && mode != "TFIDF") fail("unknown mode '{}'", mode);
  const std::vector<double> weights = numbersIn(node, {"weights"});
  if (mode == "IDF") counts = graph.apply(kMin, counts, 1);
  if (mode == "TF" || weights.empty()) return counts;
  if (weights.size() != columns.size()) fail("it has {} weights for {} n-grams", weights.size(), columns.size());
  std::map<int64_t, double> weightOfColumn;
  for (auto column = columns.begin(); const double weight : weights) {
    if (weightOfColumn.try_emplace(*column++, weight).first->second != weight)
      fail("n-grams with different weights cannot share an index");
  }
  std::vector<double> row(graph.typeOf(counts).dim(1));
  for (const auto [column, weight] : weightOfColumn) row[column] = weight;
  return graph.apply(kMultiply, {counts, graph.constant(Constant::of({DataType::F32, {std::ssize(row)}}, row))});
}

Results tfIdfVectorizer(OnnxNode& node) {
  constexpr int64_t kMostLookups = 1024;
  constexpr int64_t kMostColumns = int64_t{1} << 26;
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const int64_t rank = node.inputType().rank();
  if (rank > 2) fail("it takes [C] or [N,C], not {}", toString(node.inputType().shape));
  const Column pool = columnIn(node, {"pool_strings", "pool_int64s"});
  const auto columns = node.required<Shape>("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) >= kMostColumns)
    fail("its ngram_indexes must be from 0 to below {}", kMostColumns);
  const Value ids = graph.withRank(positionsAmong(node, node.input(), pool), 2);

  const auto shortest = node.required<int64_t>("min_gram_length");
  const auto longest = node.required<int64_t>("max_gram_length");
  const auto mostSkipped = node.required<int64_t>("max_skip_count");
  std::vector found = {graph.filled({DataType::S64, {graph.typeOf(ids).size(0), 0}}, -1)};
  for (const Ngrams& ngrams : ngramsOfPool(node, positionsInItself(pool), columns)) {
    if (ngrams.length < shortest || ngrams.length > longest || ngrams.columns.empty()) continue;
    for (int64_t skipped = 0; skipped <= (ngrams.length == 1 ? 0 : mostSkipped); ++skipped) {
      if (std::ssize(found) > kMostLookups)
        fail("it is past the limit of {} pairs of a length and a skip", kMostLookups);
      found.push_back(columnsOfNgrams(graph, ids, ngrams, skipped + 1));
    }
  }
  const int64_t width = std::ranges::max(columns) + 1;
  const Value weighed = weighCounts(node, countColumns(graph, graph.concat(found, 1), width), columns);
  return rank == 2 ? weighed : graph.reshape(weighed, {width});
}

}  // namespace

LoweringTable ngramOperators() { return {{"TfIdfVectorizer", tfIdfVectorizer, kTakesStrings}}; }

}  // namespace poprt::compiler::onnx
