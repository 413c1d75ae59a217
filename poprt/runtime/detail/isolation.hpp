#pragma once

#include "poprt/runtime/detail/pack_batcher.hpp"

namespace poprt::runtime::detail {

/// Runs a pack of two short requests on a scratch device, then again with each changed, and throws if that changes the
/// other's result. It catches a rewrite that was missed, though it cannot prove that none was.
void checkIsolation(const std::shared_ptr<const popef::Model>& model, const PackBatcher& batcher);

}  // namespace poprt::runtime::detail
