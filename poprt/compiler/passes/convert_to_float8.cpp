// Each tensor gets a scale of its own: a power of two, so that scaling loses nothing.
#include <algorithm>
#include <cmath>
#include <map>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"
#include "poprt/compiler/passes/rewriter.hpp"
#include "poprt/logging.hpp"

namespace poprt::compiler::passes {
namespace {

/// Activations may be this many times as large as they were in calibration before they saturate. That still leaves ten
/// binary orders at full precision below their largest.
constexpr float kHeadroom = 16;

/// With fewer channels than one of the IPU's words holds, float8 saves nothing. These are a model's raw pixels.
constexpr int64_t kFewestChannels = 8;

/// NaN if any element is.
float largestMagnitude(const Constant& constant) {
  const Constant sizes = Constant::fold("", Elementwise{{{Opcode::kAbs, {0}}}}, {constant});
  return Constant::fold("", Reduce{Reduction::kMax, 0, constant.type().rank()}, {sizes}).values<float>().front();
}

/// What brings this magnitude close under the largest float8. It must be a float16 itself.
float factorFor(float largest) {
  return largest == 0 ? 1 : std::ldexp(1.0F, std::clamp(std::ilogb(kLargestFloat8 / largest), -14, 15));
}

bool isHalfProduct(const Node& node) {
  return node.primitive() != nullptr && epilogueOf(*node.primitive()) != nullptr && node.type.element == DataType::F16;
}

/// Why a float16 product cannot have float8 operands. Nothing if it can.
std::optional<std::string_view> obstacleToFloat8(const Graph& graph, const Node& node, const Float8Settings& settings) {
  const Node& weights = graph[node.operands[1]];
  if (weights.constant() == nullptr || weights.type.count() == 0) return "it has no constant weights";
  if (node.as<Convolution>() != nullptr && weights.type.dim(-2) < kFewestChannels)
    return "it has too few channels to gain";
  if (std::ranges::count(settings.skippedNodes, node.name) > 0) return "fp8SkipOpNames names it";
  return std::nullopt;
}

/// The largest magnitude that a value can have whatever the inputs, where the node that makes it shows one.
std::optional<double> provenRange(const Graph& graph, Value value) {
  const auto isBounded = [](Opcode opcode) {
    return opcode == Opcode::kTanh || opcode == Opcode::kSigmoid || opcode == Opcode::kSin || opcode == Opcode::kCos;
  };
  const auto keepsRange = [&](const Node& node) {
    return node.as<Reshape>() != nullptr || node.as<Copy>() != nullptr || opcodeOf(node) == Opcode::kCast;
  };
  while (keepsRange(graph[value])) value = graph[value].operands[0];
  const Node& node = graph[value];
  if (node.as<Softmax>() != nullptr) return 1;
  if (const auto* elementwise = node.as<Elementwise>()) {
    return isBounded(elementwise->expression.back().opcode) ? std::optional(1) : std::nullopt;
  }
  if (const Epilogue* epilogue = node.primitive() == nullptr ? nullptr : epilogueOf(*node.primitive())) {
    if (epilogue->activation && isBounded(*epilogue->activation)) return 1;
    const float bound = std::max(std::abs(epilogue->low), std::abs(epilogue->high));
    // A clamp as wide as float16 says nothing about where the values lie.
    return bound <= kLargestFloat8 ? std::optional(bound) : std::nullopt;
  }
  return std::nullopt;
}

/// The range of each eligible product's left operand.
std::map<Value, double> rangesOfProducts(const Graph& graph, const Float8Settings& settings) {
  std::map<Value, double> ranges;
  std::vector<std::string> unknown;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!settings.activations || !isHalfProduct(node) || obstacleToFloat8(graph, node, settings)) continue;
    std::optional<double> range = provenRange(graph, node.operands[0]);
    if (!range && settings.ranges.contains(kOtherProducts)) range = settings.ranges.at(kOtherProducts);
    if (settings.ranges.contains(node.name)) range = settings.ranges.at(node.name);
    if (!range) unknown.push_back(node.name);
    ranges[static_cast<Value>(index)] = range.value_or(0);
  }
  if (unknown.empty()) return ranges;
  fail(
      "give precision fp8 real requests with --calibrate NAME=FILE.npy (calibrationInputs), or give ranges with "
      "--fp8_input_range NODE=LARGEST (fp8InputRanges): nothing bounds the input of {} product(s), such as '{}'. "
      "Precision fp8_weight needs neither, nor does `poprt report MODEL.onnx`",
      unknown.size(), unknown.front());
}

}  // namespace

void measureInputRanges(const Graph& graph, const InputValues& inputs, InputRanges& ranges) {
  std::multimap<Value, std::string> products;  // By their left operands.
  for (const Node& node : graph.nodes) {
    const bool isProduct = node.primitive() != nullptr && epilogueOf(*node.primitive()) != nullptr;
    if (!isProduct || computeType(node.type.element) != DataType::F32 || graph[node.operands[0]].type.count() == 0)
      continue;
    if (provenRange(graph, node.operands[0])) continue;  // No later request can pass a proof.
    products.emplace(node.operands[0], node.name);
    ranges.try_emplace(node.name, 0);
  }
  interpret(graph, inputs, [&](Value value, const Constant& result) {
    for (auto [product, end] = products.equal_range(value); product != end; ++product) {
      const double needed = kHeadroom * largestMagnitude(result);
      double& range = ranges.at(product->second);
      if (std::isnan(needed) || needed > range) range = needed;
    }
  });
}

Graph convertToFloat8(const Graph& source, const Float8Settings& settings) {
  for (const std::string& name : settings.skippedNodes) {
    if (std::ranges::count(source.nodes, name, &Node::name) == 0) {
      fail("--fp8_skip_op_names (fp8SkipOpNames) names '{}', which is not a step of the model", name);
    }
  }
  const std::map<Value, double> activations = rangesOfProducts(source, settings);
  std::map<std::pair<Value, float>, Value> quantized;
  return translateGraph(source, [&](Builder& graph, Value original, std::vector<Value> operands) {
    const Node& node = source[original];
    Primitive primitive = *node.primitive();
    if (!isHalfProduct(node)) return graph.emit(primitive, operands);
    if (const auto obstacle = obstacleToFloat8(source, node, settings)) {
      decline(node, "{}", *obstacle);
      return graph.emit(primitive, operands);
    }
    const std::array largest = {settings.activations ? static_cast<float>(activations.at(original)) : 1,
                                largestMagnitude(*graph[operands[1]].constant())};
    if (!std::isfinite(largest[0] + largest[1]) || largest[0] == 0) {
      logging::warn(
          "node '{}' stays in float16, because its operands were not finite, or calibration gave it only zeros",
          node.name);
      return graph.emit(primitive, operands);
    }
    for (std::size_t index = settings.activations ? 0 : 1; index < 2; ++index) {
      const float factor = factorFor(largest[index]);
      const auto [entry, isNew] = quantized.try_emplace({operands[index], factor});
      if (isNew) entry->second = graph.apply(Opcode::kQuantize, operands[index], factor);
      operands[index] = entry->second;
      epilogueOf(primitive)->scale /= factor;
    }
    return graph.emit(primitive, operands);
  });
}

}  // namespace poprt::compiler::passes
