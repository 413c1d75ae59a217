// The patterns and transforms that plug-ins have registered.
#pragma once

#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/rewrites.hpp"

namespace poprt::compiler::onnx {

struct Rewrite {
  std::string label;  // For errors.
  plugin::Transform run;
};

/// Those that the options switch on, in the order that they run in.
std::vector<Rewrite> rewritesFor(const CompilerOptions& options);

/// Refuses an unknown pattern, hook or transform.
void checkRewriteNames(const CompilerOptions& options);

}  // namespace poprt::compiler::onnx
