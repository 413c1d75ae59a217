#include "poprt/compiler/onnx/rewrite_registry.hpp"

#include <algorithm>
#include <mutex>

#include "poprt/compiler/options/pattern_switches.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/per_process.hpp"
#include "runtime/base/text.hpp"

namespace poprt {

namespace {

/// In the order that they run in. PopRT's guide has the second spelling of PreAlias.
constexpr auto kHooks =
    std::to_array<const char*>({"Fwd0", "Fwd1", "Bwd0", "PreAlias", "Prealias", "MainLoops", "Final"});

struct NamedPattern {
  std::string name;
  plugin::Pattern match;
  bool onByDefault;
};

struct Registry {
  static Registry& instance() {
    static auto& registry = *new Registry;  // Never destroyed: it holds code from libraries that may have gone.
    return registry;
  }

  bool hasPattern(std::string_view name) const {
    return std::ranges::count(compiler::kBuiltInPatterns, name) +
               std::ranges::count(patterns, name, &NamedPattern::name) >
           0;
  }

  static std::mutex& mutex() { return base::perProcessMutex<Registry, std::mutex>(); }

  std::vector<NamedPattern> patterns;
  std::map<std::string, plugin::Transform> transforms;
};

plugin::Transform sweepWith(const plugin::Pattern& pattern) {
  return [pattern](plugin::Graph& graph) {
    std::vector<plugin::Node> nodes;
    for (const plugin::Node& node : graph.nodes()) {
      std::ranges::move(pattern(graph, node).value_or(std::vector{node}), std::back_inserter(nodes));
    }
    return nodes;
  };
}

}  // namespace

void plugin::registerPattern(const std::string& name, Pattern pattern, bool onByDefault) {
  if (name.empty() || compiler::patternNameIn(name) != name || !pattern)
    fail("pattern '{}' needs a name without a colon, and a function", name);
  Registry& registry = Registry::instance();
  const std::scoped_lock lock(Registry::mutex());
  if (registry.hasPattern(name)) fail("pattern '{}' is already registered", name);
  registry.patterns.push_back({name, std::move(pattern), onByDefault});
}

void plugin::registerTransform(const std::string& name, Transform transform) {
  if (name.empty() || !transform) fail("transform '{}' needs a name and a function", name);
  Registry& registry = Registry::instance();
  const std::scoped_lock lock(Registry::mutex());
  if (!registry.transforms.emplace(name, std::move(transform)).second)
    fail("transform '{}' is already registered", name);
}

namespace compiler::onnx {

std::vector<Rewrite> rewritesFor(const CompilerOptions& options) {
  Registry& registry = Registry::instance();
  const std::scoped_lock lock(Registry::mutex());
  std::vector<Rewrite> rewrites;
  for (const char* hook : kHooks) {
    if (const auto names = options.customTransformApplierSettings.find(hook);
        names != options.customTransformApplierSettings.end()) {
      for (const std::string& name : names->second)
        rewrites.push_back({"transform " + inQuotes(name), registry.transforms.at(name)});
    }
    if (hook != kHooks.front()) continue;
    for (const auto& [name, match, onByDefault] : registry.patterns) {
      if (patternIsOn(options, name, onByDefault)) rewrites.push_back({"pattern " + inQuotes(name), sweepWith(match)});
    }
  }
  return rewrites;
}

void checkRewriteNames(const CompilerOptions& options) {
  constexpr std::string_view kTransforms = "customTransformApplierSettings (custom_transform_applier_settings)";
  Registry& registry = Registry::instance();
  const std::scoped_lock lock(Registry::mutex());
  for (const std::string& entry : options.customPatterns) {
    if (registry.hasPattern(patternNameIn(entry))) continue;
    fail("customPatterns (custom_patterns) names '{}', which no plug-in has registered; built in are {}",
         patternNameIn(entry), join(kBuiltInPatterns, ", "));
  }
  for (const auto& [hook, names] : options.customTransformApplierSettings) {
    if (std::ranges::count(kHooks, hook) == 0)
      fail("{} names the unknown hook '{}'; it is one of {}", kTransforms, hook, join(kHooks, ", "));
    for (const std::string& name : names) {
      if (!registry.transforms.contains(name))
        fail("{} names '{}', which no plug-in has registered", kTransforms, name);
    }
  }
}

}  // namespace compiler::onnx

}  // namespace poprt
