// The part of Builder that adds control steps: bodies, and sizes that are read from data.
#include <algorithm>

#include "poprt/compiler/ir/builder.hpp"
#include "poprt/compiler/ir/size_folding.hpp"

namespace poprt::compiler::inline ir {

Size Builder::newSymbol() {
  if (!allowsControl()) fail("it needs a size that is known only at run time, and this target needs fixed ones");
  return Size::symbol((*nextSymbol_)++, formatted("{}:{}", name_, symbolsOfName_[name_]++));
}

Value Builder::carry(Value value, const Sizes& shape) { return emit(Carry{{shape}}, {value}); }

Builder::Element Builder::originOf(Element element) const {
  for (auto& [value, position] = element;;) {
    const Node& node = graph_[value];
    if (node.primitive() == nullptr || !graph_[node.operands[0]].type.shape.isFixed()) return element;
    auto operand = node.operands.begin();
    if (const auto* copy = node.as<Copy>(); copy != nullptr && copy->view.isFixed()) {
      int64_t rest = std::exchange(position, copy->view.offset.number());
      for (int64_t axis = node.type.rank(); axis-- > 0; rest /= node.type.dim(axis))
        position += rest % node.type.dim(axis) * copy->view.strides[axis];
    } else if (node.as<Gather>() != nullptr && typeOf(*operand).rank() == 1 &&
               graph_[node.operands[1]].constant() != nullptr) {
      const int64_t index = graph_[node.operands[1]].constant()->values<int64_t>()[position];
      if (index < 0 || index >= typeOf(*operand).count()) return element;
      position = index;
    } else if (node.as<Concat>() != nullptr && node.type.rank() == 1) {
      while (position >= typeOf(*operand).count()) position -= typeOf(*operand++).count();
    } else if (node.as<Reshape>() == nullptr) {
      return element;
    }
    value = *operand;
  }
}

Value Builder::element(Value value, int64_t position) {
  const auto [origin, offset] = originOf({value, position});
  return view(origin, {.offset = offset});
}

std::vector<std::optional<Size>> Builder::knownSizesIn(Value integers) const {
  std::vector<std::optional<Size>> known(typeOf(integers).count());
  for (int64_t position = 0; position < std::ssize(known); ++position) {
    const Element origin = originOf({integers, position});
    if (const auto read = region_.readSizes.find(origin); read != region_.readSizes.end()) {
      known[position] = read->second;
    } else if (const std::optional<Sizes> sizes = sizesIn(graph_[origin.first])) {
      known[position] = sizes->at(origin.second);
    }
  }
  return known;
}

Sizes Builder::readSizes(Value integers) {
  const std::vector<std::optional<Size>> known = knownSizesIn(integers);
  Sizes sizes;
  for (const std::optional<Size>& size : known) {
    const Element origin = originOf({integers, std::ssize(sizes)});
    if (!size && !region_.readSizes.contains(origin)) region_.readSizes.emplace(origin, newSymbol());
    sizes.push_back(size ? *size : region_.readSizes.at(origin));
  }
  if (!std::ranges::all_of(known, &std::optional<Size>::has_value))
    emit(ReadSizes{{sizes}}, {reshape(cast(integers, DataType::S64), {std::ssize(sizes)})});
  return sizes;
}

void Builder::inBody(Value condition, const std::function<std::vector<Value>()>& build) {
  const Restorer outer(region_);
  const Size entered = newSymbol();
  std::vector<Value> operands = {emit(Enter{{{entered}}}, {condition})};
  region_.condition = condition;
  region_.runs = entered;
  std::ranges::copy(build(), std::back_inserter(operands));
  emit(Leave(), operands);
}

void Builder::abandonSince(const Mark& mark) {
  for (std::size_t index = mark.nodes; index < graph_.nodes.size(); ++index) graph_.nodes[index].isPinned = false;
  graph_.requirements.resize(mark.requirements);
  std::erase_if(region_.readSizes, [&](const auto& read) { return newestSymbolOf(read.second) >= mark.symbols; });
}

}  // namespace poprt::compiler::inline ir
