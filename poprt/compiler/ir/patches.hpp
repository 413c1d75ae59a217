#pragma once

#include "poprt/compiler/ir/builder.hpp"

namespace poprt::compiler::inline ir {

/// [N, spatial..., C] with the window's padding written out.
Value paddedFor(Builder& graph, Value pixels, const Window& window, Value filler);

/// [N, spatial..., C] -> [N, outputs..., C, window...]
Value patchesOf(Builder& graph, Value pixels, const Window& window, Value filler);

}  // namespace poprt::compiler::inline ir
