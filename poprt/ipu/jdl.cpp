#include "poprt/ipu/jdl.hpp"

#include "poprt/ipu/detail/state.hpp"

namespace poprt::ipu::JDL {

using detail::Access;
using detail::TensorState;

Programs createPrograms(Graph& graph, const Tensor& data, const Tensor& tileSelector, const Tensor& elementSelector,
                        const Tensor& result) {
  detail::GraphState& state = Access::of(graph);
  for (const Tensor& tensor : {tileSelector, elementSelector}) {
    const TensorState& selector = Access::of(tensor, state.id);
    if (selector.type.count() != 1 || (selector.type.element != INT && selector.type.element != UNSIGNED_INT)) {
      fail("a selector must be one INT or UNSIGNED_INT, but {} is {}", selector.name, toString(selector.type));
    }
  }
  const TensorState& table = Access::of(data, state.id);
  const TensorState& slice = Access::of(result, state.id);
  slice.expectWritable();
  if (slice.type.element != table.type.element || slice.type.count() < 1 || slice.type.count() > table.type.count()) {
    fail("the result {}, {}, cannot be a slice of {}, {}", slice.name, toString(slice.type), table.name,
         toString(table.type));
  }

  const auto make = [&, id = state.lookups++](bool isSetup) {
    return Access::make(
        detail::ProgramState{detail::ProgramState::Lookup{id, isSetup, data, tileSelector, elementSelector, result}});
  };
  return {make(true), make(false)};
}

}  // namespace poprt::ipu::JDL
