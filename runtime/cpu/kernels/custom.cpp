#include "runtime/cpu/kernels/prepare.hpp"
#include "runtime/program/custom_operators.hpp"

namespace poprt::kernels {

Kernel prepare(const program::Custom& custom, OperandTypes operands, const TensorType& result) {
  std::vector<plugin::Input> inputs;
  for (const TensorType& operand : operands) inputs.push_back({operand.info(), nullptr});
  // One thread runs a kernel at a time, so it can keep its arguments.
  return {[custom, &definition = definitionOf(custom), inputs,
           output = plugin::Output{result.info(), nullptr}](const Buffers& buffers) mutable {
    for (std::size_t index = 0; index < inputs.size(); ++index) inputs[index].data = buffers.operands[index];
    output.data = buffers.resultData;
    program::callPlugin(custom.name, [&] { definition.kernel(inputs, output, custom.attributes); });
  }};
}

}  // namespace poprt::kernels
