#include "poprt/compiler/onnx/operators/lookup_table.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

using Strings = std::vector<std::string>;

/// The positions of the keys in ascending order. Of equal ones, only the last is there.
Shape ascendingKeys(int64_t count, const auto& keyAt) {
  Shape order = identityPermutation(count);
  std::ranges::reverse(order);
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, keyAt);
  order.erase(std::ranges::unique(order, std::ranges::equal, keyAt).begin(), order.end());
  return order;
}

/// A position of -1 counts from the end, where another -1 waits for it.
Value takeOrMinusOne(Builder& graph, Shape table, Value positions) {
  table.push_back(-1);
  return graph.emit(Gather{0}, {graph.indices({std::ssize(table)}, table), positions});
}

Value positionsAmongStrings(OnnxNode& node, Value x, const Strings& keys) {
  Builder& graph = node.graph;
  const Shape order = ascendingKeys(std::ssize(keys), [&](int64_t key) {
    return std::span(reinterpret_cast<const uint8_t*>(keys[key].data()), keys[key].size());
  });
  StringArray sorted{{std::ssize(order)}};
  for (const int64_t key : order) sorted.strings.push_back(keys[key]);
  const SpelledStrings table = SpelledStrings::of(graph, sorted);
  const Value found =
      graph.emit(FindStrings(), {node.provenance.text.text(graph), x, table.text, table.strings(graph)});
  return takeOrMinusOne(graph, order, found);
}

/// An int64 that is the same for equal numbers, and for all NaNs.
Value asKey(Builder& graph, Value x) {
  using enum Opcode;
  if (!isFloat(graph.typeOf(x).element)) return graph.cast(x, DataType::S64);
  x = graph.cast(x, DataType::F64);
  x = graph.apply(kSelect, {graph.apply(kEqual, x, 0), graph.scalarLike(x, 0), x});
  x = graph.apply(kSelect, {graph.apply(kIsNan, {x}), graph.scalarLike(x, NAN), x});
  return graph.emit(Reinterpret{DataType::S64}, {x});
}

std::optional<Column> asColumn(const OnnxNode::Attribute& attribute) {
  if (const auto* strings = std::get_if<Strings>(&attribute)) return *strings;
  if (const auto* array = std::get_if<StringArray>(&attribute)) return array->strings;
  if (const auto* string = std::get_if<std::string>(&attribute)) return Strings{*string};
  if (const auto* integers = std::get_if<Shape>(&attribute))
    return Constant::of({DataType::S64, {std::ssize(*integers)}}, *integers);
  if (const auto* integer = std::get_if<int64_t>(&attribute))
    return Constant::of({DataType::S64, {1}}, Shape{*integer});
  if (const auto* floats = std::get_if<std::vector<float>>(&attribute))
    return Constant::of({DataType::F32, {std::ssize(*floats)}}, *floats);
  if (const auto* number = std::get_if<float>(&attribute)) return Constant::of({DataType::F32, {1}}, {*number});
  if (const auto* tensor = std::get_if<Constant>(&attribute))
    return Constant({tensor->type().element, {tensor->type().count()}}, tensor->evaluate());
  return std::nullopt;
}

}  // namespace

std::optional<Column> optionalColumnIn(OnnxNode& node, std::initializer_list<std::string_view> names) {
  std::optional<Column> first;
  for (const std::string_view name : names) {
    const std::optional<OnnxNode::Attribute> attribute = node.anyAttribute(name);
    std::optional<Column> column = attribute ? asColumn(*attribute) : std::nullopt;
    if (attribute && !column) fail("attribute '{}' is of the wrong kind", name);
    if (!first && column && lengthOf(*column) > 0) first = std::move(column);
  }
  return first;
}

Column columnIn(OnnxNode& node, std::initializer_list<std::string_view> names) {
  std::optional<Column> column = optionalColumnIn(node, names);
  if (!column) fail("attribute {} is missing", join(names, " or ", inQuotes));
  return std::move(*column);
}

std::vector<double> numbersIn(OnnxNode& node, std::initializer_list<std::string_view> names) {
  const std::optional<Column> column = optionalColumnIn(node, names);
  if (column && !std::holds_alternative<Constant>(*column)) fail("attribute '{}' must hold numbers", *names.begin());
  return column ? std::get<Constant>(*column).values<double>() : std::vector<double>();
}

int64_t lengthOf(const Column& column) {
  const auto* strings = std::get_if<Strings>(&column);
  return strings != nullptr ? std::ssize(*strings) : std::get<Constant>(column).type().count();
}

Value tensorOf(OnnxNode& node, const Column& column) {
  const auto* strings = std::get_if<Strings>(&column);
  return strings != nullptr ? node.provenance.text.add(node.graph, StringArray{{std::ssize(*strings)}, *strings})
                            : node.graph.constant(std::get<Constant>(column));
}

Value positionsAmong(OnnxNode& node, Value x, const Column& keys) {
  Builder& graph = node.graph;
  const TensorType& type = graph.typeOf(x);
  if (const auto* strings = std::get_if<Strings>(&keys)) return positionsAmongStrings(node, x, *strings);
  const auto& numbers = std::get<Constant>(keys);
  if (type.element == DataType::STRING || isFloat(type.element) != isFloat(numbers.type().element))
    fail("cannot look up {} among keys of {}", toString(type), toString(numbers.type()));
  Sizes rows = type.shape;
  rows.push_back(1);
  return lookUpRows(graph, graph.reshape(asKey(graph, x), rows),
                    graph.freeze(asKey(graph, graph.constant(numbers))).values<int64_t>(),
                    identityPermutation(lengthOf(keys)));
}

Shape positionsInItself(const Column& keys) {
  const auto find = []<typename Key>(const std::vector<Key>& list) {
    std::unordered_map<Key, int64_t> last;
    for (int64_t position = 0; const Key& key : list) last[key] = position++;
    Shape positions;
    for (const Key& key : list) positions.push_back(last[key]);
    return positions;
  };
  const auto* strings = std::get_if<Strings>(&keys);
  return strings != nullptr ? find(*strings) : find(std::get<Constant>(keys).values<int64_t>());
}

Value lookUpRows(Builder& graph, Value rows, const Shape& keys, const Shape& results) {
  const int64_t width = graph.typeOf(rows).dim(-1);
  const auto keyAt = [&](int64_t key) { return Dimensions(keys).subspan(key * width, width); };
  Shape sortedKeys;
  Shape sortedResults;
  for (const int64_t key : ascendingKeys(std::ssize(results), keyAt)) {
    std::ranges::copy(keyAt(key), std::back_inserter(sortedKeys));
    sortedResults.push_back(results[key]);
  }
  const Value table = graph.indices({std::ssize(sortedResults), width}, sortedKeys);
  return takeOrMinusOne(graph, std::move(sortedResults), graph.emit(FindRows(), {rows, table}));
}

}  // namespace poprt::compiler::onnx
