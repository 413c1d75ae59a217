#include "poprt/compiler/driver/packing.hpp"

#include <algorithm>
#include <set>

#include "poprt/compiler/driver/pipeline.hpp"
#include "poprt/compiler/pack/pack_graph.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler::driver {
namespace {

constexpr int64_t kMaxPlaces = int64_t{1} << 30;  // They are counted in int32.

/// A model's inputs, as rows of tokens.
class Sequences {
 public:
  Sequences(std::vector<onnx::DeclaredInput> inputs, const CompilerOptions& options)
      : options_(options), inputs_(std::move(inputs)), shapes_(onnx::resolveInputShapes(inputs_, options)) {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      if (!hasTokens(index)) continue;
      if (!size_.empty() && !std::ranges::equal(size_, std::span(shapes_[index]).first(2))) {
        fail("--pack needs the same rows and length in all inputs, but '{}' is {}", inputs_[index].name,
             toString(shapes_[index]));
      }
      size_ = {shapes_[index][0], shapes_[index][1]};
    }
    if (size_.empty()) {
      fail("--pack needs an input whose second axis, the sequence, is symbolic; export the model with dynamic axes");
    }
    if (rows() < 1 || length() < 3) fail("--pack needs at least one row of 3 tokens, not {}", toString(size_));
  }

  int64_t rows() const { return size_[0]; }
  int64_t length() const { return size_[1]; }

  std::string maskName() const {
    std::vector<std::string> candidates;
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      if (hasTokens(index) && shapes_[index].size() == 2) candidates.push_back(inputs_[index].name);
    }
    std::string wanted = options_.packMaskInput.empty() ? "attention_mask" : options_.packMaskInput;
    if (std::ranges::count(candidates, wanted) > 0) return wanted;
    if (!options_.packMaskInput.empty())
      fail("packMaskInput (pack_mask_input) '{}' is not an input of [rows, tokens]", wanted);
    std::erase_if(candidates, [](const std::string& name) { return name != "mask" && name != "input_mask"; });
    return candidates.size() == 1 ? candidates.front() : "";
  }

  int64_t lengthOfCalibration() const {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const auto given = options_.calibrationInputs.find(inputs_[index].name);
      if (!hasTokens(index) || given == options_.calibrationInputs.end()) continue;
      const Shape& shape = given->second.info.shape();
      if (shape.size() == shapes_[index].size()) return shape[1];
    }
    return length();
  }

  /// The options that import the model for one request.
  CompilerOptions forOneRequest(int64_t tokens) const {
    CompilerOptions one = options_;
    one.batchSize = 0;
    one.dimensions.clear();
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      if (options_.boundInputs.contains(inputs_[index].name)) continue;
      Shape& shape = one.inputShapes[inputs_[index].name] = shapes_[index];
      if (hasTokens(index)) shape[1] = tokens;
      if (isOpen(index, 0) && shape[0] == rows()) shape[0] = 1;
      if (hasTokens(index) && shape[0] != 1) {
        fail("--pack needs the first axis of input '{}' to be symbolic; export the model with dynamic axes",
             inputs_[index].name);
      }
    }
    return one;
  }

 private:
  bool isOpen(std::size_t input, std::size_t axis) const {
    return axis < shapes_[input].size() && (!inputs_[input].shape || !(*inputs_[input].shape)[axis].size);
  }
  bool hasTokens(std::size_t input) const {
    return isOpen(input, 1) && !options_.boundInputs.contains(inputs_[input].name);
  }

  const CompilerOptions& options_;
  std::vector<onnx::DeclaredInput> inputs_;
  std::vector<Shape> shapes_;
  Shape size_;
};

/// The CPU computes only what a pack holds, so it takes as many requests as tokens. But a tensor may have a padded row
/// for each request, as in pooling, and then needs address space for them all. `graph` is packed for fewer, as `packed`
/// says, and its largest tensor tells how far they can grow.
int64_t mostRequestsOnCpu(const Graph& graph, const popef::PackSettings& packed) {
  constexpr int64_t kMostTensorBytes = int64_t{1} << 30;
  int64_t largest = 1;
  for (const Node& node : graph.nodes) {
    if (node.constant() == nullptr) largest = std::max(largest, node.type.bytes());
  }
  const int64_t withinMemory = packed.maxRequests * std::max<int64_t>(1, kMostTensorBytes / largest);
  return std::min({packed.rows * packed.rowLength, kMaxPlaces / packed.rowLength, withinMemory});
}

/// A constant that agrees at the two lengths is trusted, but a threshold could lie beyond them. So the ends are tried
/// too.
void refuseThresholds(const std::vector<onnx::ConstantUse>& full, const std::vector<onnx::ConstantUse>& shorter,
                      const std::vector<onnx::ConstantUse>& other) {
  constexpr int64_t kLargestChecked = 1 << 16;  // Of those whose shape is fixed. Larger ones are weights.
  for (std::size_t index = 0; index < full.size(); ++index) {
    const auto& [node, constant] = full[index];
    const auto agreesWith = [&](const std::vector<onnx::ConstantUse>& uses) {
      if (index >= uses.size() || uses[index].node != node) return false;
      const Constant& part = uses[index].constant;
      return (part.type() == constant.type() && part.type().bytes() > kLargestChecked) ||
             pack::isPrefixOf(part, constant);
    };
    if (!agreesWith(other) && agreesWith(shorter)) {
      fail("node '{}' cannot be packed: what it computes depends on the length of the sequence", node);
    }
  }
}

}  // namespace

onnx::ImportedModel importForPacks(const std::string& model, const std::vector<std::string>& outputs,
                                   const CompilerOptions& options, const StageProgress& progress) {
  const Sequences sequences(onnx::declaredInputsOf(model), options);
  const int64_t length = sequences.length();
  checkShape(Shape{sequences.rows(), length});
  // A tile plan computes a whole row for each request that a pack has room for, so PopRT's users allow only two and a
  // half to a row.
  const int64_t requests =
      std::min(sequences.rows() * length,
               options.packMaxValidNum > 0 ? options.packMaxValidNum : ceilDiv(5 * sequences.rows(), 2));
  if (std::max(requests, sequences.rows()) > kMaxPlaces / length)
    fail("a pack is past the limit of {} tokens", kMaxPlaces);

  onnx::ImportedModel imported = onnx::importModel(model, outputs, sequences.forOneRequest(length));
  if (imported.packing) fail("the model has been prepared for packing by hand; compile it without --pack");
  const Graph full = findPatterns(std::move(imported.graph), options, progress);
  const auto importAt = [&](int64_t tokens) {
    return withContext(
        [&] { return formatted("--pack needs the model to take any length, but at {} token(s)", tokens); },
        [&] { return onnx::importModel(model, outputs, sequences.forOneRequest(tokens)); });
  };
  onnx::ImportedModel twin = importAt(pack::TwoLengths::shorterThan(length));
  const Graph shorter = findPatterns(std::move(twin.graph), options, progress);
  const auto packFor = [&](int64_t mostRequests) {
    imported.packing = Packing{{true, sequences.rows(), length, mostRequests, sequences.maskName()}};
    imported.graph = pack::packGraph(pack::TwoLengths(full, shorter, length, sequences.maskName()), *imported.packing);
  };
  packFor(requests);
  if (options.ipuVersion == "cpu" && options.packMaxValidNum == 0)
    packFor(mostRequestsOnCpu(imported.graph, imported.packing->settings));
  for (const int64_t tokens : std::set<int64_t>{1, 2, length - 1}) {
    refuseThresholds(imported.constantUses, twin.constantUses, importAt(tokens).constantUses);
  }
  return imported;
}

Graph importForCalibration(const std::string& model, const std::vector<std::string>& outputs,
                           const CompilerOptions& options) {
  const Sequences sequences(onnx::declaredInputsOf(model), options);
  return onnx::importModel(model, outputs, sequences.forOneRequest(sequences.lengthOfCalibration())).graph;
}

}  // namespace poprt::compiler::driver
