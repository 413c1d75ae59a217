// Einsum, as transpositions, sums and one matmul for each operand after the first.
#include <algorithm>
#include <cctype>

#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

/// A value, and a letter for each of its axes. Those of an ellipsis get control characters, counted from its end.
struct Term {
  Value value;
  std::string labels;
};

std::string expandEllipsis(std::string text, int64_t count) {
  const std::size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  if (!std::ranges::all_of(text, [](unsigned char letter) { return std::isalpha(letter) != 0; }))
    fail("the equation is malformed");
  for (int64_t axis = 1; dots != std::string::npos && axis <= count; ++axis)
    text.insert(dots, 1, static_cast<char>(axis));
  return text;
}

/// The labels, each once, that pass the test.
std::string where(const std::string& labels, const std::function<bool(char)>& test) {
  std::string chosen;
  for (const char label : labels) {
    if (test(label) && chosen.find(label) == std::string::npos) chosen += label;
  }
  return chosen;
}

bool has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

class Contraction {
 public:
  explicit Contraction(Builder& graph) : graph_(graph) {}

  void noteSizes(const Term& term) {
    if (std::ssize(term.labels) != graph_.typeOf(term.value).rank())
      fail("the equation does not suit {}", toString(graph_.typeOf(term.value)));
    for (std::size_t axis = 0; axis < term.labels.size(); ++axis) {
      Size& size = sizes_.try_emplace(term.labels[axis], 1).first->second;
      size = broadcastShapes({size}, {graph_.typeOf(term.value).size(static_cast<int64_t>(axis))}).at(0);
    }
  }

  /// Sums over the labels that are not wanted, and orders the rest. A label that repeats takes the diagonal.
  Value arrange(const Term& term, const std::string& wanted) {
    const std::string all = where(wanted + term.labels, [](char) { return true; });
    View view{shapeOf(all), Shape(all.size())};
    const Sizes strides = View::broadcast(graph_.shapeOf(term.value), shapeOf(term.labels)).strides;
    for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
      graph_.requireBroadcast(graph_.typeOf(term.value).size(axis), sizes_.at(term.labels[axis]));
      const auto place = static_cast<int64_t>(all.find(term.labels[axis]));
      view.strides.set(place, view.strides.at(place) + strides.at(axis));
    }
    Shape summed = identityPermutation(std::ssize(all));
    summed.erase(summed.begin(), summed.begin() + std::ssize(wanted));
    return graph_.reshape(graph_.reduce(graph_.view(term.value, view), Reduction::kSum, summed), shapeOf(wanted));
  }

  Term multiply(const Term& a, const Term& b, const std::string& neededLater) {
    const std::string batch =
        where(a.labels, [&](char label) { return has(b.labels, label) && has(neededLater, label); });
    const std::string depth =
        where(a.labels, [&](char label) { return has(b.labels, label) && !has(neededLater, label); });
    const std::string rows =
        where(a.labels, [&](char label) { return !has(b.labels, label) && has(neededLater, label); });
    const std::string columns =
        where(b.labels, [&](char label) { return !has(a.labels, label) && has(neededLater, label); });
    const auto matrices = [&](const Term& term, const std::string& first, const std::string& second) {
      Sizes shape = {shapeOf(first).product(), shapeOf(second).product()};
      if (!batch.empty()) shape.insert(0, shapeOf(batch).product());
      return graph_.reshape(arrange(term, batch + first + second), shape);
    };
    const Value result = graph_.emit(MatMul(), {matrices(a, rows, depth), matrices(b, depth, columns)});
    return {graph_.reshape(result, shapeOf(batch + rows + columns)), batch + rows + columns};
  }

 private:
  Sizes shapeOf(const std::string& labels) const {
    Sizes shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    checkSizes(shape);
    return shape;
  }

  Builder& graph_;
  std::map<char, Size> sizes_;
};

Results einsum(OnnxNode& node) {
  auto equation = node.required<std::string>("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow) + ',';
  std::vector<std::string_view> written = split(operands, ',');
  written.pop_back();
  if (written.size() != node.inputCount())
    fail("the equation has {} operands, and the node {}", written.size(), node.inputCount());

  Contraction contraction(node.graph);
  std::vector<Term> terms;
  std::string all;
  int64_t ellipsis = 0;
  for (const std::string_view text : written) {
    const int64_t count = node.inputType(terms.size()).rank() - (std::ssize(text) - 3);
    if (text.find("...") != std::string_view::npos) ellipsis = std::max(ellipsis, count);
    contraction.noteSizes(terms.emplace_back(node.input(terms.size()), expandEllipsis(std::string(text), count)));
    all += terms.back().labels;
  }
  std::string unrepeated =
      where(all, [&](char label) { return label > kMaxRank && std::ranges::count(all, label) == 1; });
  std::ranges::sort(unrepeated);
  const std::string output =
      expandEllipsis(arrow == std::string::npos ? "..." + unrepeated : equation.substr(arrow + 2), ellipsis);
  if (where(output, [&](char label) { return has(all, label); }) != output)
    fail("the equation's result has a label that is repeated or unknown");

  Term result = terms.front();
  for (std::size_t next = 1; next < terms.size(); ++next) {
    std::string neededLater = output;
    for (const Term& later : std::span(terms).subspan(next + 1)) neededLater += later.labels;
    result = contraction.multiply(result, terms[next], neededLater);
  }
  return contraction.arrange(result, output);
}

}  // namespace

LoweringTable einsumOperators() { return {{"Einsum", einsum}}; }

}  // namespace poprt::compiler::onnx
