#pragma once

#include <cstdint>
#include <string>

namespace poprt::test {

/// A valid graph of opset 18 in ONNX's text syntax, on one line. It tempts each pass, with shared weights,
/// intermediates that are also outputs, broadcasting, scalars and empty tensors. Its results are continuous in its
/// inputs, so that rounding cannot change them much.
std::string randomGraph(uint64_t seed);

}  // namespace poprt::test
