#include "poprt/compiler/onnx/search_assumptions.hpp"

namespace poprt::compiler::onnx {
namespace {

/// The likeliest to help come first.
std::vector<Assumptions> changesTo(const Assumptions& failed) {
  std::vector<Assumptions> changed;
  const auto add = [&]() -> Assumptions& {
    return changed.emplace_back(failed.areLikeliest, failed.outputsHaveDeclaredRanks);
  };
  const std::size_t used = failed.warnings.size();
  for (std::size_t index = used; index > 0; --index) add().areLikeliest[index - 1].flip();
  if (used > 1) add().areLikeliest.assign(used, false);
  if (used > 0 && failed.outputsHaveDeclaredRanks) add().outputsHaveDeclaredRanks = false;
  return changed;
}

}  // namespace

ImportedModel searchAssumptions(const std::function<ImportedModel(Assumptions& assumptions)>& import) {
  constexpr int kMostAttempts = 512;
  std::exception_ptr failure;
  std::size_t furthest = 0;
  std::vector<Assumptions> candidates(1);
  std::size_t next = 0;
  for (int attempt = 0; attempt < kMostAttempts && next < candidates.size(); ++attempt) {
    Assumptions tried = candidates[next++];
    try {
      ImportedModel model = import(tried);
      model.warnings = {tried.warnings.begin(), tried.warnings.end()};
      return model;
    } catch (const Error&) {
      if (failure && tried.progress <= furthest) continue;
      failure = std::current_exception();
      furthest = tried.progress;
      candidates = changesTo(tried);
      next = 0;
    }
  }
  std::rethrow_exception(failure);
}

}  // namespace poprt::compiler::onnx
