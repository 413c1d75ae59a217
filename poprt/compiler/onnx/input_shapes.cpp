#include "poprt/compiler/onnx/input_shapes.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "poprt/compiler/onnx/bound_number.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

using program::Shape;
using program::Size;
using program::Sizes;
using program::toString;

std::string describe(const DeclaredInput& input) {
  return formatted("'{}' {}", input.name, describeShape(input.shape));
}

class Resolver {
 public:
  Resolver(std::vector<DeclaredInput> inputs, const CompilerOptions& options, OpenAxes openAxes)
      : inputs_(std::move(inputs)), options_(options), wholeShapes_(options.inputShapes), openAxes_(openAxes) {
    checkNames();
    std::ranges::for_each(inputs_, [&](DeclaredInput& input) { takePartialShape(input); });
    // A size that one input is given also serves the others that use the same name for it.
    for (const DeclaredInput& input : inputs_) {
      const std::optional<Shape> whole = wholeShapeOf(input);
      for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
        const std::string& name = (*input.shape)[axis].name;
        if (axis > 0 && !name.empty()) notBatch_.insert(name);
        if (const auto size = givenSize(input, whole, axis); size && !name.empty()) implied_[name].insert(*size);
      }
    }
  }

  InputSizes resolve() {
    std::vector<Sizes> shapes;
    shapes.reserve(inputs_.size());
    for (const DeclaredInput& input : inputs_) shapes.push_back(resolve(input));
    if (!openInputs_.empty() && openAxes_ == OpenAxes::kRefused) {
      fail("shapes must be static, so add {} with your own sizes (dimensions, inputShapes). Still open: {}",
           join(suggestions_, " "), join(openInputs_, ", "));
    }
    const auto startsWithBatch = [&](const Sizes& shape) {
      return !shape.empty() && isProvenEqual(shape.at(0), options_.batchSize);
    };
    if (options_.batchSize != 0 && std::ranges::none_of(shapes, startsWithBatch)) {
      fail("--batch_size (batchSize) is {}, but no input has an open first dimension; the model has {}",
           options_.batchSize, describeInputs());
    }
    return {std::move(shapes), join(suggestions_, " "), sharesSymbols_, symbolCount_};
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

  /// A shape with a -1 in it adds to the declaration, and leaves that axis open, with a size of its own.
  void takePartialShape(DeclaredInput& input) {
    const auto given = wholeShapes_.find(input.name);
    if (given == wholeShapes_.end() || std::ranges::count(given->second, -1) == 0) return;
    const Shape shape = wholeShapes_.extract(given).mapped();
    if (!input.shape) input.shape.emplace(shape.size());
    const auto suits = [](const DeclaredDimension& declared, int64_t size) {
      return size == -1 || declared.size.value_or(size) == size;
    };
    if (!std::ranges::equal(*input.shape, shape, suits))
      fail("the shape {} does not suit input {}", toString(shape), describe(input));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      DeclaredDimension& dimension = (*input.shape)[axis];
      if (shape[axis] != -1) dimension.size = shape[axis];
      if (!dimension.size) dimension.name.clear();
    }
  }

  std::optional<Shape> wholeShapeOf(const DeclaredInput& input) const {
    std::optional<Shape> whole;
    if (const auto given = wholeShapes_.find(input.name); given != wholeShapes_.end()) {
      whole = given->second;
    }
    if (const auto bound = options_.boundInputs.find(input.name); bound != options_.boundInputs.end()) {
      // A number suits an input of one element, whatever its rank.
      const std::size_t rank = whole ? whole->size() : input.shape ? input.shape->size() : 0;
      const Shape shape = isNumber(bound->second) ? Shape(rank, 1) : bound->second.info.shape();
      if (whole && *whole != shape) {
        fail("input '{}' is given the shape {}, but is bound to {}", input.name, toString(*whole),
             popef::toString(bound->second.info));
      }
      whole = shape;
    }
    const auto suits = [](const DeclaredDimension& declared, int64_t size) {
      return declared.size.value_or(size) == size;
    };
    if (whole && input.shape && !std::ranges::equal(*input.shape, *whole, suits)) {
      fail("the shape {} does not suit input {}", toString(*whole), describe(input));
    }
    return whole;
  }

  /// What the options say outright about an open dimension.
  std::optional<int64_t> givenSize(const DeclaredInput& input, const std::optional<Shape>& whole,
                                   std::size_t axis) const {
    const DeclaredDimension& dimension = input.shape->at(axis);
    if (dimension.size) return dimension.size;
    std::set<int64_t> sizes;
    if (whole) sizes.insert((*whole)[axis]);
    if (const auto named = options_.dimensions.find(dimension.name); named != options_.dimensions.end()) {
      sizes.insert(named->second);
    }
    if (sizes.size() > 1) {
      fail("axis {} of input {} is set to both {} and {}", axis, describe(input), *sizes.begin(), *sizes.rbegin());
    }

    return sizes.empty() ? std::nullopt : std::optional(*sizes.begin());
  }

  /// Gives a symbol to each dimension that is still open, and notes a flag that would fix it.
  Sizes resolve(const DeclaredInput& input) {
    if (const std::optional<Shape> whole = wholeShapeOf(input)) return *whole;
    if (!input.shape) openAxes_ = OpenAxes::kRefused;
    Sizes shape;
    std::vector<std::string> openNames;
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const std::string& name = (*input.shape)[axis].name;
      std::optional<int64_t> size = givenSize(input, std::nullopt, axis);
      if (!size && implied_[name].size() == 1) size = *implied_[name].begin();
      // Not every input has a batch axis, so the batch size yields to the more exact options.
      if (!size && axis == 0 && !notBatch_.contains(name) && options_.batchSize != 0) size = options_.batchSize;
      shape.push_back(size ? Size(*size) : symbolFor(name, input.name, axis));
      if (!size) openNames.push_back(name);
    }
    if (input.shape && openNames.empty()) return shape;

    openInputs_.push_back(describe(input));
    if (input.shape && std::ranges::all_of(openNames, [&](const std::string& name) { return namesOneSize(name); })) {
      for (const std::string& name : openNames) suggest("--dim", name + "=1");
    } else {
      const std::string sizes = input.shape ? join(shape.withOpenAsMinusOne(), ",",
                                                   [](int64_t size) { return std::to_string(size < 0 ? 1 : size); })
                                            : "1";
      suggest("--input_shape", formatted("{}={}", input.name, sizes));
    }
    return shape;
  }

  Size symbolFor(const std::string& name, const std::string& input, std::size_t axis) {
    const bool isNamed = namesOneSize(name);
    Size fresh = Size::symbol(symbolCount_++, isNamed ? name : formatted("{}[{}]", input, axis));
    if (!isNamed || openAxes_ != OpenAxes::kSharedByName) return fresh;
    const auto [entry, isNew] = symbols_.try_emplace(name, fresh);
    sharesSymbols_ = sharesSymbols_ || !isNew;
    return entry->second;
  }

  /// Exporters write "?", "*" or "-1" for a size that they have no name for, and those need not be equal. Nor is a name
  /// of any use once other options have given it several sizes.
  bool namesOneSize(const std::string& name) {
    const auto isLetter = [](unsigned char character) { return std::isalpha(character) != 0; };
    return std::ranges::any_of(name, isLetter) && implied_[name].empty();
  }

  void suggest(std::string_view flag, const std::string& value) {
    // A value that starts with a dash would be taken for the next flag.
    std::string text = formatted("{}{}{}", flag, value.starts_with('-') ? '=' : ' ', asShellWord(value));
    if (suggested_.insert(text).second) suggestions_.push_back(std::move(text));
  }

  std::vector<DeclaredInput> inputs_;
  const CompilerOptions& options_;
  std::map<std::string, Shape> wholeShapes_;
  OpenAxes openAxes_;
  std::map<std::string, Size> symbols_;
  int64_t symbolCount_ = 0;
  bool sharesSymbols_ = false;
  std::map<std::string, std::set<int64_t>> implied_;
  std::set<std::string> notBatch_;  // Names that some input uses for a later axis.
  std::vector<std::string> openInputs_;
  std::vector<std::string> suggestions_;  // In the order of the axes.
  std::set<std::string> suggested_;
};

}  // namespace

std::string describeShape(const std::optional<std::vector<DeclaredDimension>>& shape) {
  if (!shape) return "[...]";
  return formatted(
      "[{}]", join(*shape, ",", [](const DeclaredDimension& dimension) {
        return dimension.size ? std::to_string(*dimension.size) : dimension.name.empty() ? "?" : dimension.name;
      }));
}

std::vector<Shape> resolveInputShapes(const std::vector<DeclaredInput>& inputs, const CompilerOptions& options) {
  const std::vector<Sizes> shapes = resolveInputSizes(inputs, options, OpenAxes::kRefused).shapes;
  return {shapes.begin(), shapes.end()};
}

InputSizes resolveInputSizes(const std::vector<DeclaredInput>& inputs, const CompilerOptions& options,
                             OpenAxes openAxes) {
  return Resolver(inputs, options, openAxes).resolve();
}

}  // namespace poprt::compiler::onnx
