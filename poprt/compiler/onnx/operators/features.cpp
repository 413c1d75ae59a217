// The operators of ai.onnx.ml that prepare features, and those on maps.
#include <cmath>

#include "poprt/compiler/onnx/operators/lookup_table.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "poprt/compiler/onnx/operators/scores.hpp"
#include "poprt/compiler/onnx/operators/strings.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// One number for all features, or one for each.
Value perFeature(OnnxNode& node, Value x, Value numbers) {
  Builder& graph = node.graph;
  const int64_t count = graph.typeOf(numbers).count();
  numbers = graph.cast(numbers, graph.typeOf(x).element);
  if (count == 1) return graph.reshape(numbers, {});
  const int64_t rank = graph.typeOf(x).rank();
  if (rank == 0) fail("a scalar has no {} features", count);
  graph.requireEqual(graph.typeOf(x).size(rank == 1 ? 0 : 1), count, formatted("takes {} features", count));
  if (rank > 2) fail("it takes [C] or [N,C], not {}", toString(graph.shapeOf(x)));
  return numbers;
}

Results scaler(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  Value x = node.inputType().element == DataType::F64 ? node.input() : graph.cast(node.input(), DataType::F32);
  for (const auto& [name, opcode] : {std::pair("offset", kSubtract), std::pair("scale", kMultiply)}) {
    if (const std::optional<Column> numbers = optionalColumnIn(node, {name}))
      x = graph.apply(opcode, {x, perFeature(node, x, tensorOf(node, *numbers))});
  }
  return graph.cast(x, DataType::F32);
}

Results imputer(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const Value x = node.input();
  const float replacedFloat = node.number("replaced_value_float", 0);
  const Value replacedInteger = graph.indices({}, {node.integer("replaced_value_int64", 0)});
  const Value isReplaced = !isFloat(node.inputType().element)
                               ? graph.apply(kEqual, {graph.cast(x, DataType::S64), replacedInteger})
                           : std::isnan(replacedFloat) ? graph.apply(kIsNan, {x})
                                                       : graph.apply(kEqual, x, replacedFloat);
  const Value imputed = tensorOf(node, columnIn(node, {"imputed_value_floats", "imputed_value_int64s"}));
  return graph.apply(kSelect, {isReplaced, perFeature(node, x, imputed), x});
}

Results binarizer(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value x = isFloat(node.inputType().element) ? node.input() : graph.cast(node.input(), DataType::F64);
  return graph.cast(graph.apply(kLess, {graph.scalarLike(x, node.number("threshold", 0)), x}),
                    node.inputType().element);
}

// A row whose norm is 0 stays as it is. MAX is the largest value, and not the largest magnitude.
Results normalizer(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const std::string kind = node.text("norm", "MAX");
  if (kind != "MAX" && kind != "L1" && kind != "L2") fail("unknown norm '{}'", kind);
  const Value x = rowsOfFeatures(node, DataType::F32);
  const Value terms = kind == "MAX" ? x : kind == "L1" ? graph.apply(kAbs, {x}) : graph.apply(kMultiply, {x, x});
  Value norm = graph.reduce(terms, kind == "MAX" ? Reduction::kMax : Reduction::kSum, {1});
  if (kind == "L2") norm = graph.apply(kSqrt, {norm});
  norm = graph.apply(kSelect, {graph.apply(kEqual, norm, 0), graph.scalarLike(norm, 1), norm});
  return graph.reshape(graph.apply(kDivide, {x, norm}), node.inputType().shape);
}

Results arrayFeatureExtractor(OnnxNode& node) {
  Builder& graph = node.graph;
  if (node.inputType().rank() == 0) fail("a scalar has no features");
  const Value x = graph.withRank(node.input(), 2);
  const Value indices = graph.reshape(node.input(1), {node.inputType(1).elements()});
  return graph.emit(Gather{graph.typeOf(x).rank() - 1}, {x, indices});
}

Results featureVectorizer(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const auto widths = node.required<Shape>("inputdimensions");
  if (widths.size() != node.inputCount())
    fail("it has {} inputdimensions for {} inputs", widths.size(), node.inputCount());
  std::vector<Value> parts;
  for (const int64_t width : widths) {
    const Value given = graph.withRank(graph.cast(node.input(parts.size()), DataType::F32), 2);
    const TensorType& type = graph.typeOf(given);
    const Size kept = minOf(type.elementsFrom(1), width);
    const Value rows = graph.slice(graph.reshape(given, {type.size(0), type.elementsFrom(1)}), 1, 0, kept);
    const Value padded = graph.pad(rows, {0, 0}, {0, width - kept}, graph.scalarLike(rows, 0));
    parts.push_back(graph.reshape(padded, {type.size(0), width}));
  }
  return graph.concat(parts, 1);
}

Results oneHotEncoder(OnnxNode& node) {
  Builder& graph = node.graph;
  const Column categories = columnIn(node, {"cats_strings", "cats_int64s"});
  const Value x = isFloat(node.inputType().element) ? graph.cast(node.input(), DataType::S64) : node.input();
  const Value positions = positionsAmong(node, x, categories);
  if (!node.flag("zeros", true)) {
    const Value isUnknown = graph.reshape(graph.apply(kLess, positions, 0), {node.inputType().elements()});
    const Value unknown = graph.reduce(graph.cast(isUnknown, DataType::S64), Reduction::kSum, {0});
    graph.requireEqual(node.sizesIn(unknown, "whether a category is unknown").at(0), 0, "is given an unknown category");
  }
  Sizes column = node.inputType().shape;
  column.push_back(1);
  return graph.cast(graph.apply(kEqual, {graph.reshape(positions, column), graph.ramp(1, 0, lengthOf(categories))}),
                    DataType::F32);
}

/// `values` at the position of each of the input's elements among the keys. `fallback` has one element.
Value translate(OnnxNode& node, const Column& keys, const Column& values, const Column& fallback) {
  if (lengthOf(keys) != lengthOf(values)) fail("it has {} keys, but {} values", lengthOf(keys), lengthOf(values));
  if (lengthOf(fallback) != 1) fail("its default is not one value");
  node.graph.setKeepsFloat32(true);
  const Value listed = tensorOf(node, values);
  const Value last = node.graph.cast(tensorOf(node, fallback), node.graph.typeOf(listed).element);
  return node.graph.emit(Gather{0}, {node.graph.concat({listed, last}, 0), positionsAmong(node, node.input(), keys)});
}

/// It reads the defaults of all types, since exporters write some that they do not need.
Column defaultAmong(OnnxNode& node, const Column& values) {
  const Column string = std::vector{node.text("default_string", "_Unused")};
  const Column integer = Constant::of({DataType::S64, {1}}, Shape{node.integer("default_int64", -1)});
  const Column number = Constant::of({DataType::F32, {1}}, {node.number("default_float", -0.0F)});
  const auto* numbers = std::get_if<Constant>(&values);
  return optionalColumnIn(node, {"default_tensor"})
      .value_or(numbers == nullptr                 ? string
                : isFloat(numbers->type().element) ? number
                                                   : integer);
}

/// In whichever direction the input's type asks for.
Value translateEitherWay(OnnxNode& node, Column strings, Column integers) {
  if (node.inputType().element != DataType::STRING) std::swap(strings, integers);
  return translate(node, strings, integers, defaultAmong(node, integers));
}

Results categoryMapper(OnnxNode& node) {
  return translateEitherWay(node, columnIn(node, {"cats_strings"}), columnIn(node, {"cats_int64s"}));
}

Results labelEncoder(OnnxNode& node) {
  if (const std::optional<Column> classes = optionalColumnIn(node, {"classes_strings"})) {  // Its first version.
    const int64_t count = lengthOf(*classes);
    return translateEitherWay(node, *classes, Constant::of({DataType::S64, {count}}, identityPermutation(count)));
  }
  const Column keys = columnIn(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"});
  const Column values = columnIn(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"});
  return translate(node, keys, values, defaultAmong(node, values));
}

Results zipMap(OnnxNode& node) {
  const Column labels = columnIn(node, {"classlabels_strings", "classlabels_int64s"});
  const Value scores = rowsOfFeatures(node, DataType::F32, lengthOf(labels));
  return node.standFor(Bundle{.contents = scores, .keys = tensorOf(node, labels)});
}

const Bundle& mapIn(OnnxNode& node) {
  const Bundle* map = node.bundleOf(node.input());
  if (map == nullptr || !map->keys || node.graph.typeOf(map->contents).rank() != 1) fail("its input is not a map");
  return *map;
}

/// [1, width]: each value at its position, and the filler elsewhere. Those at `width` or at -1 are dropped.
Value placeValues(Builder& graph, Value values, Value positions, int64_t width, Value filler) {
  const Value all = graph.emit(Scatter(), {graph.broadcast(filler, {width + 1, 1}), positions,
                                           graph.reshape(values, {graph.typeOf(values).size(0), 1})});
  return graph.reshape(graph.slice(all, 0, 0, width), {1, width});
}

Results dictVectorizer(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const Bundle& map = mapIn(node);
  const Column vocabulary = columnIn(node, {"string_vocabulary", "int64_vocabulary"});
  const Value filler = graph.typeOf(map.contents).element == DataType::STRING
                           ? tensorOf(node, std::vector<std::string>(1))
                           : graph.scalarLike(map.contents, 0);
  return placeValues(graph, map.contents, positionsAmong(node, *map.keys, vocabulary), lengthOf(vocabulary), filler);
}

Results castMap(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const Bundle& map = mapIn(node);
  const std::string target = node.text("cast_to", "TO_FLOAT");
  if (target != "TO_FLOAT" && target != "TO_INT64") fail("cast_to '{}' is not supported", target);
  const DataType element = target == "TO_FLOAT" ? DataType::F32 : DataType::S64;
  const bool parses = graph.typeOf(map.contents).element == DataType::STRING;
  const Value values = graph.cast(parses ? convertStrings(node, map.contents, element) : map.contents, element);
  const int64_t width = node.integer("max_map", 1);
  const std::string form = node.text("map_form", "DENSE");
  if (form == "SPARSE") {
    const Value positions = graph.apply(kMin, graph.apply(kMax, *map.keys, -1), static_cast<double>(width));
    return placeValues(graph, values, positions, width, graph.scalarLike(values, 0));
  }
  if (form != "DENSE") fail("unknown map_form '{}'", form);
  const Value order = graph.emit(SortedPositions(), {graph.reshape(*map.keys, {graph.typeOf(values).size(0), 1})});
  return graph.withRank(graph.emit(Gather{0}, {values, order}), 2);
}

}  // namespace

LoweringTable featureOperators() {
  constexpr OperatorTraits kTakesMap{.takesBundles = true};
  return {
      {"ai.onnx.ml::ArrayFeatureExtractor", arrayFeatureExtractor, kTakesStrings},
      {"ai.onnx.ml::Binarizer", binarizer},
      {"ai.onnx.ml::CastMap", castMap, kTakesMap},
      {"ai.onnx.ml::CategoryMapper", categoryMapper, kTakesStrings},
      {"ai.onnx.ml::DictVectorizer", dictVectorizer, kTakesMap},
      {"ai.onnx.ml::FeatureVectorizer", featureVectorizer},
      {"ai.onnx.ml::Imputer", imputer},
      {"ai.onnx.ml::LabelEncoder", labelEncoder, kTakesStrings},
      {"ai.onnx.ml::Normalizer", normalizer},
      {"ai.onnx.ml::OneHotEncoder", oneHotEncoder, kTakesStrings},
      {"ai.onnx.ml::Scaler", scaler},
      {"ai.onnx.ml::ZipMap", zipMap},
  };
}

}  // namespace poprt::compiler::onnx
