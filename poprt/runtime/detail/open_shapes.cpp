#include "poprt/runtime/detail/open_shapes.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"

namespace poprt::runtime::detail {
namespace {

void checkDeclaration(const InputDesc& desc, const popef::TensorInfo& given) {
  const auto suits = [](int64_t declared, int64_t size) { return declared == -1 || declared == size; };
  if (given.dataType() != desc.dataType || !std::ranges::equal(desc.shape, given.shape(), suits))
    fail("input '{}' is {}, but the model takes {}", desc.name, toString(given), typeOf(desc));
  withContext([&] { return "input " + inQuotes(desc.name); }, [&] { program::checkShape(given.shape()); });
}

}  // namespace

RequestShapes OpenShapes::of(const InputTensors& inputs) const {
  RequestShapes shapes;
  for (const InputDesc& desc : tensors_.inputs) {
    checkDeclaration(desc, inputs.at(desc.name).info);
    shapes.inputs.push_back(inputs.at(desc.name).info.shape());
  }
  const auto describeInputs = [&] {
    return "for the inputs " + join(tensors_.inputs, ", ", [&](const InputDesc& desc) {
             return formatted("'{}' {}", desc.name, program::toString(inputs.at(desc.name).info.shape()));
           });
  };
  withContext(describeInputs, [&] {
    const program::Shape registers = program_.sizes.run(shapes.inputs);
    const auto shapeOf = [&](program::TensorIndex tensor) {
      return lookUp(program_.tensors[tensor].type.shape, registers);
    };
    for (std::size_t input = 0; input < shapes.inputs.size(); ++input) {
      const program::Shape expected = shapeOf(program_.inputs[input]);
      const auto axis = std::ranges::mismatch(expected, shapes.inputs[input]).in1 - expected.begin();
      if (axis < std::ssize(expected)) refuseUnequalAxes(input, axis);
    }
    program_.sizes.checkRequirements(registers);
    try {
      for (const program::TensorIndex output : program_.outputs)
        program::checkShape(shapes.outputs.emplace_back(shapeOf(output)));
    } catch (const Error&) {
      program_.withSizesOf(registers);  // Its error names the node.
      throw;
    }
  });
  return shapes;
}

void OpenShapes::refuseUnequalAxes(std::size_t input, std::size_t axis) const {
  const InputDesc& desc = tensors_.inputs[input];
  fail("axis {} of input '{}' {} differs from an earlier axis of its name", axis, desc.name, typeOf(desc));
}

}  // namespace poprt::runtime::detail
