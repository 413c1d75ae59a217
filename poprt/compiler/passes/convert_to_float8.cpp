// Each tensor gets a scale of its own: a power of two, so that scaling loses nothing.
#include <algorithm>
#include <cmath>
#include <map>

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

/// The largest magnitude of each eligible product's left operand.
std::map<Value, float> calibrate(const Graph& graph, const Float8Settings& settings) {
  std::map<Value, float> largest;
  for (const Node& node : graph.nodes) {
    if (settings.activations && isHalfProduct(node) && !obstacleToFloat8(graph, node, settings))
      largest[node.operands[0]] = NAN;
  }
  if (largest.empty()) return largest;
  withContext(
      [] { return "choosing scales for fp8, from seeded inputs wherever --calibrate (calibrationInputs) gives none"; },
      [&] {
        interpret(graph, settings.calibration, [&](Value value, const Constant& result) {
          if (largest.contains(value)) largest[value] = largestMagnitude(result);
        });
      });
  return largest;
}

}  // namespace

Graph convertToFloat8(const Graph& source, const Float8Settings& settings) {
  for (const std::string& name : settings.skippedNodes) {
    if (std::ranges::count(source.nodes, name, &Node::name) == 0) {
      fail("--fp8_skip_op_names (fp8SkipOpNames) names '{}', which is not a step of the model", name);
    }
  }
  const std::map<Value, float> activations = calibrate(source, settings);
  std::map<std::pair<Value, float>, Value> quantized;
  return translateGraph(source, [&](Builder& graph, Value original, std::vector<Value> operands) {
    const Node& node = source[original];
    Primitive primitive = *node.primitive();
    if (!isHalfProduct(node)) return graph.emit(primitive, operands);
    if (const auto obstacle = obstacleToFloat8(source, node, settings)) {
      decline(node, "{}", *obstacle);
      return graph.emit(primitive, operands);
    }
    const std::array largest = {settings.activations ? kHeadroom * activations.at(node.operands[0]) : 0,
                                largestMagnitude(*graph[operands[1]].constant())};
    if (!std::isfinite(largest[0] + largest[1])) {
      logging::warn("node '{}' stays in float16, because calibration found no finite range for it", node.name);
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
