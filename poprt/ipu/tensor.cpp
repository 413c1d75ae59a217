#include <algorithm>

#include "poprt/ipu/detail/state.hpp"

namespace poprt::ipu {

using detail::Access;
using detail::Range;
using detail::TensorState;

namespace detail {

const TensorState& Access::of(const Tensor& tensor) {
  if (!tensor.state_) fail("this Tensor refers to nothing; Graph::addVariable makes one");
  return *tensor.state_;
}

const TensorState& Access::of(const Tensor& tensor, uint64_t graph) {
  if (of(tensor).graph != graph) fail("{} belongs to another graph", of(tensor).name);
  return of(tensor);
}

Tensor Access::make(TensorState state) {
  Tensor tensor;
  tensor.state_ = std::make_shared<TensorState>(std::move(state));
  return tensor;
}

void TensorState::append(Range elements) {
  if (elements.size() == 0) return;
  if (!runs.empty() && runs.back().elements.end == elements.begin) {
    runs.back().elements.end = elements.end;
  } else {
    runs.push_back({elements, runs.empty() ? 0 : runs.back().before + runs.back().elements.size()});
  }
}

void TensorState::expectType(Type seenAs) const {
  if (seenAs != type.element && (seenAs != UNSIGNED_SHORT || type.element != HALF)) {
    fail("{} holds {}, not {}", name, popef::toString(type.element), popef::toString(seenAs));
  }
}

void TensorState::expectValues(const Values& values) const {
  expectType(values.type);
  expectWritable();
  if (std::ssize(values.bytes) != type.bytes())
    fail("the tensor of {} has {} element(s), but got {} value(s)", name, type.count(),
         values.bytes.size() / type.elementSize());
}

void TensorState::expectWritable() const {
  if (repeats) fail("a repeated tensor of {} cannot be written", name);
}

void expectApart(const std::vector<const TensorState*>& tensors, std::string_view what) {
  std::vector<std::tuple<std::size_t, int64_t, int64_t, const TensorState*>> runs;
  for (const TensorState* tensor : tensors) {
    for (const TensorState::Run& run : tensor->runs)
      runs.emplace_back(tensor->variable, run.elements.begin, run.elements.end, tensor);
  }
  std::ranges::sort(runs);
  for (std::size_t index = 1; index < runs.size(); ++index) {
    const auto& [variable, begin, end, tensor] = runs[index];
    const auto& [earlierVariable, earlierBegin, earlierEnd, earlier] = runs[index - 1];
    // A repeated tensor may overlap itself.
    if (variable == earlierVariable && begin < earlierEnd && (tensor != earlier || !tensor->repeats))
      fail("{} overlap in element {} of {}", what, begin, tensor->name);
  }
}

}  // namespace detail

namespace {

/// A tensor of the same variable, with this shape and no elements yet.
TensorState emptyLike(const TensorState& source, const simulator::Shape& shape) {
  simulator::checkShape(shape);
  return {source.graph, source.variable, source.name, {source.type.element, shape}, {}, source.repeats};
}

void appendPart(const TensorState& source, Range part, TensorState& result) {
  if (part.size() == 0) return;
  auto run = std::prev(std::ranges::upper_bound(source.runs, part.begin, {}, &TensorState::Run::before));
  for (; run != source.runs.end() && run->before < part.end; ++run) {
    const int64_t shift = run->elements.begin - run->before;
    result.append({std::max(run->elements.begin, part.begin + shift), std::min(run->elements.end, part.end + shift)});
  }
}

}  // namespace

Type Tensor::elementType() const { return Access::of(*this).type.element; }
unsigned Tensor::rank() const { return Access::of(*this).type.rank(); }
std::size_t Tensor::numElements() const { return Access::of(*this).type.count(); }

std::vector<std::size_t> Tensor::shape() const {
  const simulator::Shape& sizes = Access::of(*this).type.shape;
  return {sizes.begin(), sizes.end()};
}

std::size_t Tensor::dim(unsigned dimension) const {
  const TensorState& state = Access::of(*this);
  if (dimension >= rank()) fail("a tensor {} of {} has no dimension {}", toString(state.type), state.name, dimension);
  return state.type.dim(dimension);
}

Tensor Tensor::slice(std::size_t begin, std::size_t end, unsigned dimension) const {
  const TensorState& source = Access::of(*this);
  if (const std::size_t size = dim(dimension); begin > end || end > size) {
    fail("[{}, {}) is out of range for dimension {} of a tensor {} of {}", begin, end, dimension, toString(source.type),
         source.name);
  }
  simulator::Shape sizes = source.type.shape;
  sizes[dimension] = static_cast<int64_t>(end - begin);
  TensorState result = emptyLike(source, sizes);
  const int64_t inner = source.type.countFrom(dimension + 1);
  for (int64_t start = 0; start < source.type.count(); start += source.type.countFrom(dimension)) {
    appendPart(source, {start + static_cast<int64_t>(begin) * inner, start + static_cast<int64_t>(end) * inner},
               result);
  }
  return Access::make(std::move(result));
}

Tensor Tensor::operator[](std::size_t index) const {
  const Tensor row = slice(index, index + 1);
  const std::vector<std::size_t> sizes = shape();
  return row.reshape(std::vector(sizes.begin() + 1, sizes.end()));
}

Tensor Tensor::reshape(const Shape& shape) const {
  const TensorState& source = Access::of(*this);
  TensorState result = emptyLike(source, shape.sizes);
  if (result.type.count() != source.type.count())
    fail("cannot reshape a tensor {} of {} to {}", toString(source.type), source.name,
         simulator::toString(shape.sizes));
  result.runs = source.runs;
  return Access::make(std::move(result));
}

Tensor Tensor::flatten() const { return reshape({numElements()}); }

Tensor Tensor::repeated(std::size_t count) const {
  constexpr std::size_t kMaxRuns = std::size_t{1} << 24;
  const TensorState& source = Access::of(*this);
  if (count > kMaxRuns / std::max<std::size_t>(source.runs.size(), 1))
    fail("repeating {} {} times is past the limit of {} pieces", source.name, count, kMaxRuns);
  simulator::Shape sizes = source.type.shape;
  sizes.insert(sizes.begin(), static_cast<int64_t>(count));
  TensorState result = emptyLike(source, sizes);
  result.repeats = true;
  for (std::size_t turn = 0; turn < count; ++turn) appendPart(source, {0, source.type.count()}, result);
  return Access::make(std::move(result));
}

}  // namespace poprt::ipu
