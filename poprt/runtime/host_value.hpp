// All that an ONNX model may take or give, for ModelRunner::runValues.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "popef/Types.hpp"
#include "poprt/runtime/host_tensor.hpp"

namespace poprt::runtime {

struct HostStrings {
  std::vector<int64_t> shape;
  std::vector<std::string> strings;  ///< Row-major.
};

using AnyTensor = std::variant<HostTensor, HostStrings>;

/// Its tensors have one element type and one rank.
using HostSequence = std::vector<AnyTensor>;

/// K keys, and their values [K]. A sequence of N maps, as ZipMap gives it, has the same keys in each, and values [N,
/// K].
struct HostMap {
  AnyTensor keys;
  AnyTensor values;
};

/// std::monostate is an optional that is empty.
using HostValue = std::variant<std::monostate, HostTensor, HostStrings, HostSequence, HostMap>;
using HostValues = std::unordered_map<std::string, HostValue>;

// The two halves of runValues, for use with runAsync or a Stream. Both throw, with the value's name, if it does not
// suit its description.

/// The tensors that stand for these inputs. A tensor of numbers is not copied.
OutputTensors splitIntoParts(const std::vector<popef::ValueInfo>& inputs, const HostValues& values);

/// The value that some of these tensors stand for.
HostValue joinParts(const popef::ValueInfo& output, const OutputTensors& parts);

}  // namespace poprt::runtime
