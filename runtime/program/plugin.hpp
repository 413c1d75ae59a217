// Operators of your own, and the libraries that bring them. docs/plugins.md has a guide.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "popef/Types.hpp"
#include "poprt/error.hpp"

/// A plug-in library defines this, and registers all that it has from there.
extern "C" __attribute__((visibility("default"))) void poprtRegisterPlugin();

namespace poprt::plugin {

using Attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>>;
using Attributes = std::map<std::string, Attribute>;

/// Dense, row-major elements, aligned for their type.
template <typename Memory>
struct TensorData {
  popef::TensorInfo info;
  Memory* data;
};
using Input = TensorData<const void>;
using Output = TensorData<void>;

/// One way to cut an operator's work. Run on a range of `outputAxis`, with the same range of each input's axis, the
/// kernel must give that range of the whole result.
struct Cut {
  static constexpr std::int64_t kWhole = -1;
  std::int64_t outputAxis;
  std::vector<std::int64_t> inputAxes;  ///< One for each input. kWhole gives every part all of that input.
};

/// An ONNX operator with one or more inputs and one output. Its functions may be called on several threads at once.
/// They refuse something by throwing a std::exception, which reaches the user as a poprt::Error.
struct Operator {
  std::string domain;  ///< Any but ONNX's own.
  std::string type;
  /// Each attribute that it takes, with its default. A node with any other is refused.
  Attributes attributes;

  std::function<popef::TensorInfo(const std::vector<popef::TensorInfo>& inputs, const Attributes&)> shapeRule;
  /// The result must follow from the arguments alone. The kernel serves requests, parts on tiles and constant folding.
  std::function<void(const std::vector<Input>& inputs, const Output& output, const Attributes&)> kernel;
  /// Without one, a single tile does all of the work.
  std::function<std::vector<Cut>(const std::vector<popef::TensorInfo>& inputs, const Attributes&)> tilingRule;
  /// Simulated cycles of a tile for each element of the output.
  double cyclesPerElement = 1;
};

/// For the life of the process. An archive that uses the operator needs it registered wherever it is loaded.
void registerOperator(Operator definition);

/// Loads a shared library and calls its poprtRegisterPlugin, once. Nothing else makes PopRT load a plug-in.
void loadLibrary(const std::string& path);

}  // namespace poprt::plugin
