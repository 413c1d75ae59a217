#include "poprt/compiler/ir/patches.hpp"

namespace poprt::compiler::inline ir {

Value paddedFor(Builder& graph, Value pixels, const Window& window, Value filler) {
  const auto aroundPixels = [](Sizes widths) {
    widths.insert(0, 0);
    widths.push_back(0);
    return widths;
  };
  return graph.pad(pixels, aroundPixels(window.padBefore), aroundPixels(window.padAfter), filler);
}

Value patchesOf(Builder& graph, Value pixels, const Window& window, Value filler) {
  const Sizes outputs = window.slideOver(graph.typeOf(pixels), graph.typeOf(pixels).dim(-1));
  const Value padded = paddedFor(graph, pixels, window, filler);
  const Sizes strides = stridesOf(graph.shapeOf(padded));
  View patches{outputs, strides};
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    graph.requireAtMost(window.extent(axis), graph.typeOf(padded).size(axis + 1), "has a window larger than its input");
    const bool slides = !isProvenAtMost(outputs.at(axis + 1), 1);
    patches.strides.set(axis + 1, strides.at(axis + 1) * (slides ? window.strides[axis] : 0));
    patches.shape.push_back(window.size[axis]);
    patches.strides.push_back(strides.at(axis + 1) * (window.size[axis] > 1 ? window.dilations[axis] : 0));
  }
  return graph.view(padded, patches);
}

}  // namespace poprt::compiler::inline ir
