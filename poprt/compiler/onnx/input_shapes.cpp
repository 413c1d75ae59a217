#include "poprt/compiler/onnx/input_shapes.hpp"

#include <algorithm>
#include <set>

#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

using program::Shape;
using program::toString;

std::string describe(const DeclaredInput& input) {
  if (!input.shape) return inQuotes(input.name);
  return formatted(
      "'{}' [{}]", input.name, join(*input.shape, ",", [](const DeclaredDimension& dimension) {
        return dimension.size ? std::to_string(*dimension.size) : dimension.name.empty() ? "?" : dimension.name;
      }));
}

class Resolver {
 public:
  Resolver(const std::vector<DeclaredInput>& inputs, const CompilerOptions& options)
      : inputs_(inputs), options_(options) {
    checkNames();
    // A size that one input is given also serves the others that use the same name for it.
    for (const DeclaredInput& input : inputs) {
      const Shape* whole = wholeShapeOf(input);
      for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
        const std::string& name = (*input.shape)[axis].name;
        if (axis > 0 && !name.empty()) notBatch_.insert(name);
        if (const auto size = givenSize(input, whole, axis); size && !name.empty()) implied_[name].insert(*size);
      }
    }
  }

  std::vector<Shape> resolve() {
    std::vector<Shape> shapes;
    shapes.reserve(inputs_.size());
    for (const DeclaredInput& input : inputs_) shapes.push_back(resolve(input));
    if (!open_.empty()) {
      fail("shapes must be static, but {}", join(open_, "; ", [](const auto& entry) { return entry.second; }));
    }
    const auto startsWithBatch = [&](const Shape& shape) { return !shape.empty() && shape[0] == options_.batchSize; };
    if (options_.batchSize != 0 && std::ranges::none_of(shapes, startsWithBatch)) {
      fail("--batch_size (batchSize) is {}, but no input has an open first dimension; the model has {}",
           options_.batchSize, describeInputs());
    }
    return shapes;
  }

 private:
  std::string describeInputs() const { return inputs_.empty() ? "no inputs" : join(inputs_, ", ", describe); }

  void checkNames() const {
    std::set<std::string> inputNames;
    std::set<std::string> dimensionNames;
    for (const DeclaredInput& input : inputs_) {
      inputNames.insert(input.name);
      if (!input.shape) continue;
      for (const DeclaredDimension& dimension : *input.shape) dimensionNames.insert(dimension.name);
    }
    const auto expectAmong = [&](const std::set<std::string>& known, const auto& given, std::string_view what) {
      for (const auto& [name, value] : given) {
        if (name.empty() || !known.contains(name)) fail("{} '{}'; the model has {}", what, name, describeInputs());
      }
    };
    expectAmong(inputNames, options_.inputShapes, "--input_shape (inputShapes) names the unknown input");
    expectAmong(inputNames, options_.boundInputs, "--bind (boundInputs) names the unknown input");
    expectAmong(dimensionNames, options_.dimensions, "--dim (dimensions) names the unknown dimension");
    if (options_.batchSize < 0) fail("--batch_size (batchSize) must be positive, not {}", options_.batchSize);
  }

  const Shape* wholeShapeOf(const DeclaredInput& input) const {
    const Shape* whole = nullptr;
    if (const auto given = options_.inputShapes.find(input.name); given != options_.inputShapes.end()) {
      whole = &given->second;
    }
    if (const auto bound = options_.boundInputs.find(input.name); bound != options_.boundInputs.end()) {
      if (whole != nullptr && *whole != bound->second.info.shape()) {
        fail("input '{}' is given the shape {}, but is bound to {}", input.name, toString(*whole),
             popef::toString(bound->second.info));
      }
      whole = &bound->second.info.shape();
    }
    const auto suits = [](const DeclaredDimension& declared, int64_t size) {
      return declared.size.value_or(size) == size;
    };
    if (whole != nullptr && input.shape && !std::ranges::equal(*input.shape, *whole, suits)) {
      fail("the shape {} does not suit input {}", toString(*whole), describe(input));
    }
    return whole;
  }

  /// What the options say outright about an open dimension.
  std::optional<int64_t> givenSize(const DeclaredInput& input, const Shape* whole, std::size_t axis) const {
    const DeclaredDimension& dimension = input.shape->at(axis);
    if (dimension.size) return dimension.size;
    std::set<int64_t> sizes;
    if (whole != nullptr) sizes.insert((*whole)[axis]);
    if (const auto named = options_.dimensions.find(dimension.name); named != options_.dimensions.end()) {
      sizes.insert(named->second);
    }
    if (sizes.size() > 1) {
      fail("axis {} of input {} is set to both {} and {}", axis, describe(input), *sizes.begin(), *sizes.rbegin());
    }

    return sizes.empty() ? std::nullopt : std::optional(*sizes.begin());
  }

  Shape resolve(const DeclaredInput& input) {
    if (const Shape* whole = wholeShapeOf(input)) return *whole;
    const auto askForWholeShape = [&] {
      open_.try_emplace("input " + input.name,
                        formatted("input {} has an open shape: set it with --input_shape {}=N,... (inputShapes)",
                                  describe(input), input.name));
    };
    if (!input.shape) askForWholeShape();

    Shape shape;
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const std::string& name = (*input.shape)[axis].name;
      std::optional<int64_t> size = givenSize(input, nullptr, axis);
      if (!size && implied_[name].size() == 1) size = *implied_[name].begin();
      // Not every input has a batch axis, so the batch size yields to the more exact options.
      const bool mayBeBatch = axis == 0 && !notBatch_.contains(name);
      if (!size && mayBeBatch && options_.batchSize != 0) size = options_.batchSize;
      shape.push_back(size.value_or(0));
      if (size) continue;
      if (name.empty()) {
        askForWholeShape();
      } else {
        open_.try_emplace("dimension " + name,
                          formatted("dimension '{0}' of input {1} is not set: use --dim {0}=N (dimensions){2} or "
                                    "--input_shape (inputShapes)",
                                    name, describe(input), mayBeBatch ? ", --batch_size N (batchSize)" : ""));
      }
    }
    return shape;
  }

  const std::vector<DeclaredInput>& inputs_;
  const CompilerOptions& options_;
  std::map<std::string, std::set<int64_t>> implied_;
  std::set<std::string> notBatch_;           // Names that some input uses for a later axis.
  std::map<std::string, std::string> open_;  // One complaint for each dimension or input that is still open.
};

}  // namespace

std::vector<Shape> resolveInputShapes(const std::vector<DeclaredInput>& inputs, const CompilerOptions& options) {
  return Resolver(inputs, options).resolve();
}

}  // namespace poprt::compiler::onnx
