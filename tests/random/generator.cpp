#include "tests/random/generator.hpp"

#include <map>
#include <set>

#include "runtime/base/text.hpp"
#include "tests/support/tensors.hpp"

namespace poprt::test {
namespace {

struct Named {
  std::string name;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  bool isEmpty() const { return product(shape) == 0; }
};

std::string listOf(const Shape& values) {
  return join(values, ",", [](int64_t value) { return std::to_string(value); });
}

std::string declare(const Named& tensor, std::string_view type = "float") {
  return formatted("{}{} {}", type, tensor.shape.empty() ? "" : toString(tensor.shape), tensor.name);
}

/// Each step gives nothing if it does not suit its operand.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  std::string graph() {
    constexpr std::array kSteps = {
        &Generator::unary,     &Generator::binary, &Generator::binary,    &Generator::binary,   &Generator::transpose,
        &Generator::reshape,   &Generator::slice,  &Generator::concat,    &Generator::pad,      &Generator::gather,
        &Generator::reduce,    &Generator::matMul, &Generator::matMul,    &Generator::convolve, &Generator::convolve,
        &Generator::batchNorm, &Generator::pool,   &Generator::layerNorm, &Generator::gelu,     &Generator::attend,
        &Generator::select,    &Generator::branch};
    const std::vector<Named> inputs = {
        {"image", random_.sizes(4, 1, 6)},
        {"other", random_.sizes(random_.between(0, 3), random_.between(0, 7) == 0 ? 0 : 1, 5)}};
    values_ = {inputs[1], inputs[0]};
    for (int steps = static_cast<int>(random_.between(4, 24)); steps > 0;) {
      const Named x = random_.between(0, 3) > 0 ? values_.back() : values_[index(values_.size())];
      Result result = (this->*kSteps[index(kSteps.size())])(x);
      if (!result || product(result->shape) > 4096) continue;
      values_.push_back(steps % 5 == 0 ? node("Tanh", {result->name}, result->shape) : *result);
      --steps;
    }
    std::vector outputs = {values_.back()};
    for (const Named& value : made_) {
      if (value.name != outputs[0].name && random_.between(0, 9) == 0) outputs.push_back(value);
    }
    const auto declared = [](const Named& tensor) { return declare(tensor); };
    return formatted("g ({}, bool flag) => ({}) <{}> {{ {} }}", join(inputs, ", ", declared),
                     join(outputs, ", ", declared), join(initializers_, ", "), nodes_);
  }

 private:
  using Result = std::optional<Named>;

  int64_t index(std::size_t size) { return random_.between(0, static_cast<int64_t>(size) - 1); }
  std::string newName() { return formatted("t{}", count_++); }

  Named node(const std::string& operation, const std::vector<std::string>& operands, const Shape& shape) {
    const std::string name = newName();
    nodes_ += formatted("{} = {}({}) ", name, operation, join(operands, ", "));
    return made_.emplace_back(name, shape);
  }

  std::string initializer(std::string_view type, const Shape& shape, const std::string& values) {
    std::string name = newName();
    initializers_.push_back(formatted("{} = {{{}}}", declare({name, shape}, type), values));
    return name;
  }
  std::string number(double value) { return initializer("float", {}, formatted("{:.7f}", value)); }
  std::string numbers(const Shape& values) { return initializer("int64", {std::ssize(values)}, listOf(values)); }

  /// Half of the time, one that has been used before.
  std::string weights(const Shape& shape, double low = -0.7) {
    std::string& name = weights_[{shape, low}];
    if (!name.empty() && random_.flip()) return name;
    return name = initializer("float", shape, join(Shape(product(shape)), ",", [&](int64_t) {
                                return formatted("{:.3f}", random_.real(low, 0.7));
                              }));
  }

  /// A shape that broadcasts with this one, and may widen it.
  Shape partnerOf(Shape shape, bool widens) {
    shape.erase(shape.begin(), shape.begin() + random_.between(0, std::ssize(shape)));
    for (int64_t& size : shape)
      size = size == 0 || random_.between(0, 2) == 0 ? 1 : (size == 1 && widens ? random_.between(1, 3) : size);
    if (widens && shape.size() < 4 && std::ranges::count(shape, 1) == std::ssize(shape))
      shape.resize(random_.between(0, 4), 1);
    return shape;
  }

  Result unary(const Named& x) {
    if (random_.between(0, 4) == 0)
      return node("Clip", {x.name, number(random_.real(-1, 0)), number(random_.real(0, 1))}, x.shape);
    return node(
        random_.pick({"Relu", "Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "LeakyRelu", "HardSwish", "Identity"}),
        {x.name}, x.shape);
  }

  Result binary(const Named& x) {
    Named other = values_[index(values_.size())];
    if (random_.flip() || errorFrom([&] { broadcastShapes(x.shape, other.shape); }) != "(no error)") {
      other.shape = partnerOf(x.shape, random_.between(0, 3) == 0);
      if (random_.between(0, 5) == 0)
        return node("Div", {x.name, weights(other.shape, 0.4)}, broadcastShapes(x.shape, other.shape));
      other.name = weights(other.shape);
    }
    std::vector operands = {x.name, other.name};
    if (random_.flip()) std::swap(operands[0], operands[1]);
    return node(random_.pick({"Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"}), operands,
                broadcastShapes(x.shape, other.shape));
  }

  Named permute(const Named& x, const Shape& order) {
    return node(formatted("Transpose<perm = {}>", toString(order)), {x.name}, permuted(x.shape, order));
  }
  Result transpose(const Named& x) {
    return x.rank() < 2 ? Result() : permute(x, random_.shuffled(identityPermutation(x.rank())));
  }

  Result reshape(const Named& x) {
    Shape shape(random_.between(1, 4), 1);
    for (const int64_t size : x.shape) shape[index(shape.size())] *= size;
    return node("Reshape<allowzero = 1>", {x.name, numbers(shape)}, shape);
  }

  Result slice(const Named& x) {
    if (x.rank() == 0 || x.isEmpty()) return {};
    const int64_t axis = index(x.rank());
    const int64_t start = index(x.shape[axis]);
    const auto step = random_.pick<int64_t>({1, 1, 2, -1, -2});
    const bool empties = random_.between(0, 7) == 0;
    Shape shape = x.shape;
    shape[axis] = empties ? 0 : (step > 0 ? shape[axis] - start - 1 : start) / std::abs(step) + 1;
    return node(
        "Slice",
        {x.name, numbers({start}), numbers({empties ? start : step * 100000}), numbers({axis}), numbers({step})},
        shape);
  }

  Result concat(const Named& x) {
    if (x.rank() == 0) return {};
    const int64_t axis = index(x.rank());
    Named other = x;
    for (Named value : values_) {
      if (value.rank() != x.rank()) continue;
      const int64_t size = std::exchange(value.shape[axis], x.shape[axis]);
      if (value.shape != x.shape || random_.flip()) continue;
      other = value;
      other.shape[axis] = size;
    }
    other.shape[axis] += x.shape[axis];
    return node(formatted("Concat<axis = {}>", axis - (random_.flip() ? x.rank() : 0)), {other.name, x.name},
                other.shape);
  }

  Result pad(const Named& x) {
    if (x.rank() == 0 || x.isEmpty()) return {};
    Shape shape = x.shape;
    Shape pads(2 * x.rank());
    for (int64_t entry = 0; entry < 2 * x.rank(); ++entry) {
      if (entry % x.rank() >= x.rank() - 2) shape[entry % x.rank()] += pads[entry] = random_.between(0, 1);
    }
    if (random_.between(0, 3) == 0) return node(R"(Pad<mode = "edge">)", {x.name, numbers(pads)}, shape);
    return node("Pad", {x.name, numbers(pads), number(random_.pick({0.0, 0.0, 0.5}))}, shape);
  }

  Result gather(const Named& x) {
    if (x.rank() == 0 || x.isEmpty()) return {};
    const int64_t axis = index(x.rank());
    const Shape indices = random_.sizes(random_.between(1, 3), -x.shape[axis], x.shape[axis] - 1);
    const Shape own = indices.size() == 1 && random_.flip() ? Shape() : Shape{std::ssize(indices)};
    Shape shape = x.shape;
    shape.insert(shape.erase(shape.begin() + axis), own.begin(), own.end());
    return node(formatted("Gather<axis = {}>", axis), {x.name, initializer("int64", own, listOf(indices))}, shape);
  }

  Named reduceAlong(const std::string& operation, const Named& x, Shape axes, bool keeps) {
    std::ranges::sort(axes, std::greater());
    Shape shape = x.shape;
    for (const int64_t axis : axes) {
      shape[axis] = 1;
      if (!keeps) shape.erase(shape.begin() + axis);
    }
    return node(formatted("{}<keepdims = {}>", operation, keeps ? 1 : 0), {x.name, numbers(axes)}, shape);
  }
  Result reduce(const Named& x) {
    if (x.rank() == 0) return {};
    if (!x.isEmpty() && random_.between(0, 3) == 0)
      return node(formatted("Softmax<axis = {}>", index(x.rank())), {x.name}, x.shape);
    Shape axes = random_.shuffled(identityPermutation(x.rank()));
    axes.resize(random_.between(1, x.rank()));
    return reduceAlong(x.isEmpty() ? "ReduceSum" : random_.pick({"ReduceMean", "ReduceMax", "ReduceMin"}), x, axes,
                       random_.flip());
  }

  Result matMul(const Named& x) {
    if (x.rank() == 0 || x.isEmpty() || x.shape.back() > 40) return {};
    Shape shape = x.shape;
    shape.back() = random_.pick<int64_t>({shape.back(), 1, 3, 17});
    return node("MatMul", {x.name, weights({x.shape.back(), shape.back()})}, shape);
  }

  /// The attributes of a square window, and the shape that it makes. A pool's pads must be smaller than it.
  std::pair<std::string, Shape> slide(const Named& x, int64_t size, int64_t padding) {
    const int64_t stride = random_.between(1, 2);
    Shape shape = x.shape;
    for (const int axis : {2, 3}) shape[axis] = (shape[axis] + 2 * padding - size) / stride + 1;
    return {formatted("kernel_shape = [{0},{0}], strides = [{1},{1}], pads = [{2},{2},{2},{2}]", size, stride, padding),
            shape};
  }

  Result convolve(const Named& x) {
    if (x.rank() != 4 || x.isEmpty() || x.shape[1] > 12) return {};
    const int64_t groups = random_.between(0, 3) == 0 ? x.shape[1] : 1;
    const auto size = random_.pick<int64_t>({1, 3});
    auto [window, shape] = slide(x, size, size / 2);
    shape[1] = random_.flip() ? x.shape[1] : groups * random_.between(1, 3);
    std::vector operands = {x.name, weights({shape[1], x.shape[1] / groups, size, size})};
    if (random_.flip()) operands.push_back(weights({shape[1]}));
    return node(formatted("Conv<group = {}, {}>", groups, window), operands, shape);
  }

  Result batchNorm(const Named& x) {
    if (x.rank() < 2 || x.isEmpty()) return {};
    const Shape each = {x.shape[1]};
    return node("BatchNormalization", {x.name, weights(each), weights(each), weights(each), weights(each, 0.4)},
                x.shape);
  }

  Result pool(const Named& x) {
    if (x.rank() != 4 || x.isEmpty()) return {};
    const auto [window, shape] = slide(x, 2, std::min(x.shape[2], x.shape[3]) < 2 || random_.flip() ? 1 : 0);
    return node(
        formatted("{}{}>", random_.pick({"MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, "}), window),
        {x.name}, shape);
  }

  Result layerNorm(const Named& x) {
    if (x.rank() == 0 || x.isEmpty()) return {};
    const Shape axis = {random_.between(0, 3) == 0 ? index(x.rank()) : x.rank() - 1};
    const Named centred = node("Sub", {x.name, reduceAlong("ReduceMean", x, axis, true).name}, x.shape);
    const Named squares = random_.flip() ? node("Pow", {centred.name, number(2)}, x.shape)
                                         : node("Mul", {centred.name, centred.name}, x.shape);
    const Named variance = reduceAlong("ReduceMean", squares, axis, true);
    const Named deviation =
        node("Sqrt", {node("Add", {variance.name, number(0.05)}, variance.shape).name}, variance.shape);
    return node("Div", {centred.name, deviation.name}, x.shape);
  }

  Result gelu(const Named& x) {
    const Named erf =
        node("Erf", {node("Div", {x.name, number(random_.pick({1.4142135, 1.4142135, 1.5}))}, x.shape).name}, x.shape);
    const Named gated = node("Mul", {x.name, node("Add", {erf.name, number(1)}, x.shape).name}, x.shape);
    return node("Mul", {gated.name, number(random_.pick({0.5, 0.5, 0.6}))}, x.shape);
  }

  Result attend(const Named& x) {
    if (x.rank() < 2 || x.isEmpty() || x.shape[x.rank() - 2] > 12) return {};
    Shape order = identityPermutation(x.rank());
    std::swap(order[x.rank() - 2], order.back());
    Shape shape = x.shape;
    shape.back() = shape[x.rank() - 2];
    Named scores = node("MatMul", {node("Tanh", {x.name}, x.shape).name, permute(x, order).name}, shape);
    if (random_.flip()) scores = node("Mul", {scores.name, number(random_.real(-0.5, 0.5))}, shape);
    if (random_.flip()) scores = node("Add", {scores.name, weights(partnerOf(shape, false))}, shape);
    const Named shares = node(formatted("Softmax<axis = {}>", random_.pick({-1, -1, -1, -2})), {scores.name}, shape);
    return node("MatMul", {shares.name, x.name}, x.shape);
  }

  Result select(const Named& x) {
    const Shape shape = partnerOf(x.shape, false);
    const std::string condition = initializer("bool", shape, listOf(random_.sizes(product(shape), 0, 1)));
    return node("Where", {condition, x.name, weights(partnerOf(x.shape, false))}, x.shape);
  }

  Result branch(const Named& x) {
    const auto side = [&](std::string_view operation, const std::string& other) {
      const Named result{newName(), x.shape};
      return formatted("side () => ({}) {{ {} = {}({}, {}) }}", declare(result), result.name, operation, x.name, other);
    };
    const std::string ifTrue = side("Mul", x.name);
    return node(
        formatted("If<then_branch = {}, else_branch = {}>", ifTrue, side("Add", weights(partnerOf(x.shape, false)))),
        {"flag"}, x.shape);
  }

  Random random_;
  std::vector<Named> values_;  // What steps may start from.
  std::vector<Named> made_;    // The results of all nodes.
  std::map<std::pair<Shape, double>, std::string> weights_;
  std::vector<std::string> initializers_ = {"float unused = {0}"};
  std::string nodes_;
  int count_ = 0;
};

}  // namespace

std::string randomGraph(uint64_t seed) { return Generator(seed).graph(); }

}  // namespace poprt::test
