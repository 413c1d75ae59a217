#include "runtime/program/custom_operators.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>

#include "runtime/base/per_process.hpp"
#include "runtime/base/text.hpp"

namespace poprt {

namespace {

struct Registry {
  static Registry& instance() {
    static auto& registry = *new Registry;  // Never destroyed: static runners may outlast it.
    return registry;
  }

  /// Recursive, because a library registers while it is being loaded.
  static std::recursive_mutex& mutex() { return base::perProcessMutex<Registry, std::recursive_mutex>(); }

  std::map<std::string, plugin::Operator> operators;
  std::set<void*> libraries;
};

}  // namespace

void plugin::registerOperator(Operator definition) {
  const std::string name = definition.domain + "::" + definition.type;
  if (definition.domain.empty() || definition.domain == "ai.onnx" || definition.type.empty())
    fail("operator '{}' needs a type, and a domain other than ONNX's", name);
  if (!definition.shapeRule || !definition.kernel) fail("operator '{}' needs a shape rule and a kernel", name);
  constexpr double kMaxCyclesPerElement = 1e6;
  if (const double cycles = definition.cyclesPerElement; cycles != std::clamp(cycles, 0.0, kMaxCyclesPerElement))
    fail("the cyclesPerElement of operator '{}' must be from 0 to {}", name, kMaxCyclesPerElement);

  Registry& registry = Registry::instance();
  const std::scoped_lock lock(Registry::mutex());
  if (!registry.operators.emplace(name, std::move(definition)).second)
    fail("operator '{}' is already registered", name);
}

void plugin::loadLibrary(const std::string& path) {
  Registry& registry = Registry::instance();
  const std::scoped_lock lock(Registry::mutex());
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    fail("cannot load plug-in '{}': there is no such file", path);
  // Without a slash, the loader would search the system's folders.
  void* library = ::dlopen((std::filesystem::path(".") / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load plug-in '{}': {}", path, ::dlerror());
  if (registry.libraries.contains(library)) return;

  const auto entry = reinterpret_cast<decltype(&poprtRegisterPlugin)>(::dlsym(library, "poprtRegisterPlugin"));
  if (entry == nullptr) {
    fail("'{}' is not a plug-in for this PopRT: it does not define poprtRegisterPlugin. PopART's must be rewritten",
         path);
  }
  program::callPlugin("plug-in " + inQuotes(path), entry);
  registry.libraries.insert(library);
}

namespace program {

const plugin::Operator* findCustomOperator(const std::string& name) {
  Registry& registry = Registry::instance();
  const std::scoped_lock lock(Registry::mutex());
  const auto found = registry.operators.find(name);
  return found == registry.operators.end() ? nullptr : &found->second;
}

const plugin::Operator& definitionOf(const Custom& custom) {
  if (const plugin::Operator* definition = findCustomOperator(custom.name)) return *definition;
  fail("operator '{}' comes from a plug-in; load that first, with --custom_library_so_paths or plugin::loadLibrary",
       custom.name);
}

std::vector<popef::TensorInfo> infosOf(OperandTypes types) {
  std::vector<popef::TensorInfo> infos;
  for (const TensorType& type : types) infos.push_back(type.info());
  return infos;
}

TensorType Custom::infer(OperandTypes operands) const {
  const plugin::Operator& definition = definitionOf(*this);
  if (operands.empty()) fail("{} needs an input", name);
  // An archive may have been compiled with another version of the plug-in.
  const auto sameKind = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.index() == b.second.index();
  };
  if (!std::ranges::equal(attributes, definition.attributes, sameKind))
    fail("{} is registered with other attributes than it was compiled with", name);

  const TensorType result =
      TensorType::from(callPlugin(name, [&] { return definition.shapeRule(infosOf(operands), attributes); }));
  checkType(result);
  const auto sharesBytes = [](const TensorType& type) { return popef::sizeInBits(type.element) < 8; };
  if (sharesBytes(result) || std::ranges::any_of(operands, sharesBytes))
    fail("{} cannot have elements under 8 bits", name);
  return result;
}

}  // namespace program

}  // namespace poprt
