#include "tests/support/graphs.hpp"

#include <map>

#include "poprt/compiler/ir/interpreter.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/attributes.hpp"

namespace poprt::test {
namespace {

using compiler::Node;
using compiler::Value;

std::string_view between(std::string_view text, char open, char close) {
  const std::size_t start = text.find(open) + 1;
  return text.substr(start, text.rfind(close) - start);
}

TensorType parseType(std::string_view text) {
  TensorType type{dataTypeNamed(text.substr(0, text.find('[')))};
  for (const auto size : split(between(text, '[', ']'), ',')) type.shape.push_back(std::stoll(std::string(size)));
  return type;
}

Primitive parsePrimitive(const std::string& name, std::size_t operandCount, const std::vector<Attribute>& attributes) {
  if (errorFrom([&] { opcodeNamed(name); }) != "(no error)") return makePrimitive(name, attributes);
  const Shape arguments = identityPermutation(static_cast<int64_t>(operandCount));
  return Elementwise{{{opcodeNamed(name), {arguments.begin(), arguments.end()}}}};
}

class GraphParser {
 public:
  Graph parse(const std::string& text) {
    for (const std::string_view line : split(text, '\n')) parseLine(std::string(line));
    verify(graph_);
    return std::move(graph_);
  }

 private:
  void parseLine(std::string line) {
    const std::string name(line.ends_with('"') ? between(line, '"', '"') : "");
    line = line.substr(0, line.find('"'));
    std::istringstream words(line);
    std::string label;
    std::string word;
    if (!(words >> label >> word)) return;
    if (label == "output") {
      graph_.outputs.emplace_back(name, labels_.at(word));
      return;
    }

    Node node{.name = name};
    std::string head;
    std::vector<Attribute> attributes;
    std::optional<std::vector<double>> values;
    std::optional<TensorType> type;
    while (words >> word) {
      if (word == ":" && words >> word) {
        type = parseType(word);
      } else if (word.starts_with('{')) {
        values.emplace();
        for (const auto value : split(between(word, '{', '}'), ',')) values->push_back(std::stod(std::string(value)));
      } else if (const std::size_t sign = word.find('='); sign != std::string::npos) {
        attributes.emplace_back(word.substr(0, sign), word.substr(sign + 1));
      } else {
        head += word;
      }
    }
    node.type = type.value_or(TensorType());
    if (head == "constant") {
      node.definition = values ? Array::of(node.type, *values) : randomArray(random_, node.type);
    } else if (head != "input") {
      for (const auto operand : split(between(head, '(', ')'), ','))
        node.operands.push_back(labels_.at(std::string(operand)));
      const Primitive primitive = parsePrimitive(head.substr(0, head.find('(')), node.operands.size(), attributes);
      if (!type) node.type = infer(primitive, graph_.typesOf(node.operands));
      node.definition = primitive;
    }
    labels_[label] = graph_.add(std::move(node));
  }

  Graph graph_;
  std::map<std::string, Value> labels_;
  Random random_{7};
};

std::string outline(const Epilogue& epilogue) {
  return formatted("{}{}{}{}{}", epilogue.bias ? "+bias" : "", epilogue.residual ? "+residual" : "",
                   epilogue.clamps() ? "+clamp" : "", epilogue.activation ? "+" : "",
                   epilogue.activation ? nameOf(*epilogue.activation) : "");
}

}  // namespace

Graph parseGraph(const std::string& text) { return GraphParser().parse(text); }

std::vector<Array> interpret(const Graph& graph) {
  Random random;
  Graph named = graph;
  compiler::InputValues inputs;
  for (Node& node : named.nodes) {
    if (node.isInput()) inputs.emplace(node.name = std::to_string(inputs.size()), randomArray(random, node.type));
  }
  return interpret(named, inputs);
}

std::string outline(const Graph& graph) {
  std::vector<std::string> steps;
  for (const Node& node : graph.nodes) {
    if (node.primitive() == nullptr) continue;
    std::string& step = steps.emplace_back(nameOf(*node.primitive()));
    if (const auto* matMul = node.as<MatMul>()) step += outline(matMul->epilogue);
    if (const auto* convolution = node.as<Convolution>()) step += outline(convolution->epilogue);
    if (const auto* elementwise = node.as<Elementwise>()) {
      step =
          join(elementwise->expression, "+", [](const Instruction& instruction) { return nameOf(instruction.opcode); });
    }
  }
  return join(steps, " ");
}

std::string outlineAfter(Graph (*pass)(Graph), const std::string& text) {
  const Graph before = parseGraph(text);
  const Graph after = pass(before);
  verify(after);
  const std::vector<Array> expected = interpret(before);
  const std::vector<Array> actual = interpret(after);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    EXPECT_TRUE(isClose(actual.at(index), expected[index], 1e-4, 1e-5)) << toText(after);
  }
  return outline(after);
}

}  // namespace poprt::test
