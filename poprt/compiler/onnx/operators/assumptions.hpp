#pragma once

#include <string>
#include <vector>

namespace poprt::compiler::onnx {

/// Ranks are fixed. So where a request would decide one, an import assumes how, and the archive refuses other requests.
/// It starts with the likeliest, and others are tried only if it fails.
struct Assumptions {
  std::vector<bool> areLikeliest;  // For each in turn.
  bool outputsHaveDeclaredRanks = true;

  // What an import has met.
  std::vector<std::string> warnings;  // One for each assumption that it has made.
  std::size_t progress = 0;           // The nodes, and then the outputs, that it has got through.

  /// Whether to take the likelier of two cases. Each comes with a warning of what is refused in it.
  bool takeLikelier(const std::string& ifLikelier, const std::string& ifNot) {
    if (warnings.size() == areLikeliest.size()) areLikeliest.push_back(true);
    const bool isLikelier = areLikeliest[warnings.size()];
    warnings.push_back(isLikelier ? ifLikelier : ifNot);
    return isLikelier;
  }
};

}  // namespace poprt::compiler::onnx
