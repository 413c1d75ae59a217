// The operators that plug-ins have registered.
#pragma once

#include <string>

#include "poprt/plugin.hpp"
#include "runtime/program/primitives.hpp"

namespace poprt::program {

/// By "domain::type". Null if there is none.
const plugin::Operator* findCustomOperator(const std::string& name);
/// Throws, with advice, if it is not registered.
const plugin::Operator& definitionOf(const Custom& custom);

std::vector<popef::TensorInfo> infosOf(OperandTypes types);

/// Calls a plug-in's code, and turns whatever it throws into an Error.
template <typename Action>
auto callPlugin(const std::string& name, const Action& action) {
  try {
    return action();
  } catch (const std::exception& error) {
    fail("{}: {}", name, error.what());
  } catch (...) {
    fail("{} has thrown something that is not a std::exception", name);
  }
}

}  // namespace poprt::program
