// Runs lists of passes, and lets a pass say why it left a node alone.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/options/progress.hpp"
#include "poprt/logging.hpp"

namespace poprt::compiler::passes {

struct Pass {
  std::string_view name;  // A string literal.
  std::function<Graph(Graph)> run;
  bool enabled = true;
};

/// Verifies the graph after each pass. An error names the pass that caused it.
Graph runPasses(Graph graph, std::span<const Pass> list, const StageProgress& progress = {});

/// What `decline` writes.
void logDeclined(const Node& node, const std::string& reason);

/// For a near miss: a node that looks like what the pass rewrites, but fails one of its conditions. The debug log gets
///
///   fuseAttention declined node 'attention/MatMul_1': its attention weights are used elsewhere too
///
/// A rule returns the result, which stands for no replacement. For a node that is not of its pattern at all, it returns
/// std::nullopt and says nothing.
template <typename... Args>
std::nullopt_t decline(const Node& node, std::format_string<const Args&...> reason, const Args&... arguments) {
  if (logging::getLogLevel() <= logging::Level::Debug) logDeclined(node, formatted(reason, arguments...));
  return std::nullopt;
}

}  // namespace poprt::compiler::passes
