#include "poprt/compiler/ir/builder.hpp"

#include <algorithm>
#include <numeric>

#include "poprt/compiler/ir/size_folding.hpp"
#include "runtime/program/attributes.hpp"

namespace poprt::compiler::inline ir {

std::optional<double> Builder::scalarOf(Value value) const {
  const Constant* constant = graph_[value].constant();
  if (constant == nullptr || constant->type().count() != 1 || isNarrow(constant->type().element)) return std::nullopt;
  return constant->values<double>().front();
}

Constant Builder::fold(const std::string& name, const Primitive& primitive, const std::vector<Value>& operands) const {
  std::vector<Constant> constants;
  constants.reserve(operands.size());
  for (const Value operand : operands) constants.push_back(*graph_[operand].constant());
  return Constant::fold(name, primitive, std::move(constants));
}

std::set<Value> Builder::sourcesOf(Value value) const {
  std::set<Value> sources = {value};
  for (std::vector pending{value}; !pending.empty();) {
    const Node& node = graph_[pending.back()];
    pending.pop_back();
    for (const Value operand : node.operands) {
      if (sources.insert(operand).second) pending.push_back(operand);
    }
  }
  return sources;
}

std::set<std::string> Builder::inputsBehind(Value value) const {
  std::set<std::string> inputs;
  for (const Value source : sourcesOf(value)) {
    if (graph_[source].isInput()) inputs.insert(graph_[source].name);
  }
  return inputs;
}

bool Builder::isKnown(Value value) const {
  // Most values that are not known are only a few nodes from the reason.
  std::set<Value> seen = {value};
  for (std::deque pending{value}; !pending.empty(); pending.pop_front()) {
    const Node& node = graph_[pending.front()];
    if (variesByRequest(node)) return false;
    std::ranges::copy_if(node.operands, std::back_inserter(pending),
                         [&](Value each) { return seen.insert(each).second; });
  }
  return true;
}

const Constant& Builder::freeze(Value value) {
  for (const Value source : sourcesOf(value)) {
    Node& node = graph_.nodes[indexOf(source)];
    if (node.weight() != nullptr) node.definition = Constant(node.weight()->initial);
    if (node.primitive() != nullptr) node.definition = fold(node.name, *node.primitive(), node.operands);
    node.operands.clear();
  }
  return *graph_[value].constant();
}

void Builder::label(Value value, const std::string& tensor) {
  const auto rearranges = [&](const Node& node) {
    return (node.as<Reshape>() != nullptr || node.as<Copy>() != nullptr) &&
           isProvenEqual(typeOf(node.operands[0]).elements(), node.type.elements());
  };
  while (rearranges(graph_[value])) value = graph_[value].operands[0];
  Node& node = graph_.nodes[indexOf(value)];
  if (node.primitive() != nullptr && node.tensor.empty()) node.tensor = tensor;
}

Value Builder::constant(Constant constant) {
  const TensorType type = constant.type();
  return graph_.add({.name = name_, .definition = std::move(constant), .type = type});
}

Value Builder::filled(const TensorType& type, double number) {
  return broadcast(cast(constant(Constant::of({wideTypeOf(type.element)}, {number})), type.element), type.shape);
}

Value Builder::indices(const Shape& shape, const std::vector<int64_t>& values) {
  return constant(Constant::of({DataType::S64, shape}, values));
}

Value Builder::sizes(const TensorType& type, const Sizes& values) {
  if (values.isFixed()) return constant(Constant::of(type, values.numbers()));
  // Expressions do not wrap around as int32 does.
  for (int64_t index = 0; type.element == DataType::S32 && index < std::ssize(values); ++index)
    requireAtMost(maxOf(values.at(index), -values.at(index)), INT32_MAX, "computes a size that overflows int32");
  const Value example = constant(Constant::of(type, Shape(values.size())));
  return graph_.add({name_, SizeValues{values}, {example}, type});
}

void Builder::requireAtMost(const Size& a, const Size& b, std::string_view what) {
  if (isProvenAtMost(a, b)) return;
  if (isProvenLess(b, a)) fail("it {}", what);
  graph_.requirements.push_back({(b - a) * region_.runs, formatted("node '{}' {}", name_, what)});
}

void Builder::requireEqual(const Size& a, const Size& b, std::string_view what) {
  requireAtMost(a, b, what);
  requireAtMost(b, a, what);
}

void Builder::requireBroadcast(const Size& size, const Size& wanted) {
  if (isProvenEqual(size, 1) || isProvenEqual(size, wanted)) return;
  requireEqual((size - 1) * (size - wanted), 0,
               formatted("cannot broadcast a size of {} to {}", toString(size), toString(wanted)));
}

Value Builder::emit(const Primitive& primitive, std::vector<Value> operands) {
  TensorType type = infer(primitive, graph_.typesOf(operands));
  const auto addControl = [&](const Primitive& control, std::vector<Value> own, const TensorType& result) {
    // A loop must carry one element type, whichever nodes a pass gives float16.
    return graph_.add({.name = name_,
                       .definition = control,
                       .operands = std::move(own),
                       .type = result,
                       .keepsFloat32 = true,
                       .isPinned = true});
  };
  if (controlOf(primitive) != nullptr) return addControl(primitive, std::move(operands), type);
  if (type.shape.isFixed() && type.count() == 0) return constant({type, Bytes()});
  if (const std::optional<Sizes> folded = foldSizes(graph_, primitive, operands, type)) return sizes(type, *folded);
  if (std::ranges::all_of(operands, [&](Value operand) { return graph_[operand].constant() != nullptr; }) &&
      !hasOpenSizes(primitive)) {
    try {
      return constant(fold(name_, primitive, operands));
    } catch (const Error&) {
      const std::optional<Value> condition = region_.condition;
      if (!condition) throw;
      // Now it varies by request, and so is neither folded later nor computed on loading.
      const Value first = operands[0];
      operands[0] =
          allowsControl()
              ? addControl(Carry{{shapeOf(first)}}, {first}, typeOf(first))
              : graph_.add(
                    {name_, Choose{static_cast<int64_t>(*condition)}, {*condition, first, first}, typeOf(first)});
    }
  }
  return graph_.add({name_, primitive, std::move(operands), std::move(type), keepsFloat32_, placement_});
}

Value Builder::apply(Opcode opcode, std::vector<Value> operands) {
  Instruction instruction{opcode, std::vector<int>(operands.size())};
  std::iota(instruction.arguments.begin(), instruction.arguments.end(), 0);
  return emit(Elementwise{{instruction}}, std::move(operands));
}

Value Builder::cast(Value value, DataType element) {
  if (typeOf(value).element == element) return value;
  for (const DataType next : {wideTypeOf(typeOf(value).element), wideTypeOf(element), element}) {
    if (typeOf(value).element != next) value = emit(Elementwise{{{Opcode::kCast, {0}, next}}}, {value});
  }
  return value;
}

Value Builder::choose(Value condition, Value ifTrue, Value ifFalse) {
  if (const std::optional<double> known = scalarOf(condition)) return *known != 0 ? ifTrue : ifFalse;
  return ifTrue == ifFalse ? ifTrue : emit(Choose{static_cast<int64_t>(condition)}, {condition, ifTrue, ifFalse});
}

Value Builder::concat(const std::vector<Value>& values, int64_t axis) {
  return values.size() == 1 ? values.front() : emit(Concat{axis}, values);
}

Value Builder::ramp(int64_t rank, int64_t axis, const Size& count, const Size& stride) {
  Sizes shape(rank, 1);
  shape.set(axis, count);
  // As a recipe, so that a long one is not held.
  const Value fromOne = emit(CumulativeSum{axis}, {filled({DataType::S64, shape}, 1)});
  return apply(Opcode::kMultiply, {apply(Opcode::kSubtract, fromOne, 1), size(stride)});
}

Value Builder::moveAxis(Value value, int64_t from, int64_t to) {
  Shape permutation = identityPermutation(typeOf(value).rank());
  permutation.insert(permutation.erase(permutation.begin() + from) + (to - from), from);
  return transpose(value, permutation);
}

Value Builder::reshape(Value value, const Sizes& shape) {
  // Later nodes may read through this one, which then takes no step that could check its sizes.
  if (!shape.isFixed() || !shapeOf(value).isFixed()) {
    const Size given = typeOf(value).elements();
    if (!isProvenEqual(given, shape.product()))
      requireEqual(given, shape.product(),
                   formatted("cannot reshape {} to {}", toString(shapeOf(value)), toString(shape)));
  }
  if (graph_[value].as<Reshape>() != nullptr) value = graph_[value].operands[0];
  return shapeOf(value) == shape ? value : emit(Reshape{shape}, {value});
}

Value Builder::view(Value value, View view) {
  infer(Copy{view}, graph_.typesOf({value}));
  while (!view.isWhole(typeOf(value).elements())) {
    // A view addresses flat elements, so reshapes mean nothing to it.
    const Node& source = graph_[value];
    if (source.constant() != nullptr && view.isFixed()) {
      const auto [entry, isNew] = foldedViews_.try_emplace({value, view.shape, view.strides, view.offset.number()});
      if (isNew) entry->second = emit(Copy{view}, {value});
      return entry->second;
    }
    if (const auto* inner = source.as<Copy>()) {
      std::optional<View> composed = compose(view, inner->view);
      if (!composed) return emit(Copy{view}, {value});
      view = std::move(*composed);
    } else if (source.as<Reshape>() == nullptr) {
      return emit(Copy{view}, {value});
    }
    value = source.operands[0];
  }
  return reshape(value, view.shape);
}

Value Builder::transpose(Value value, const Shape& permutation) {
  return view(value, View::transposed(shapeOf(value), permutation));
}

Value Builder::broadcast(Value value, const Sizes& shape) {
  const View repeated = View::broadcast(shapeOf(value), shape);
  for (int64_t axis = -typeOf(value).rank(); axis < 0; ++axis)
    requireBroadcast(typeOf(value).size(axis), shape.at(axis));
  return view(value, repeated);
}

Value Builder::slice(Value value, int64_t axis, const Size& start, const Size& count, int64_t step) {
  return view(value, View::whole(shapeOf(value)).slice(axis, start, count, step));
}

Value Builder::reverse(Value value, int64_t axis) {
  const Size size = typeOf(value).size(axis);
  return slice(value, axis, size - 1, size, -1);
}

Value Builder::withRank(Value value, int64_t rank) {
  Sizes shape(std::max<int64_t>(0, rank - typeOf(value).rank()), 1);
  shape.append(shapeOf(value));
  return reshape(value, shape);
}

Value Builder::pad(Value value, const Sizes& before, const Sizes& after, Value filler) {
  const Sizes none(typeOf(value).rank(), 0);
  return before == none && after == none ? value : emit(Pad{before, after}, {value, filler});
}

Value Builder::reduce(Value value, Reduction reduction, Shape axes) {
  // One step for each run of neighbouring axes, innermost first.
  std::ranges::sort(axes);
  while (!axes.empty()) {
    Reduce step{reduction, axes.back(), 0};
    for (; !axes.empty() && axes.back() >= step.axis - 1; axes.pop_back(), ++step.axisCount) step.axis = axes.back();
    value = emit(step, {value});
  }
  return value;
}

}  // namespace poprt::compiler::inline ir
