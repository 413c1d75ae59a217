#pragma once

#include "poprt/runtime/detail/pack_batcher.hpp"

namespace poprt::runtime::detail {

/// Runs trial packs of short requests on a scratch device. Throws if a request's result changes with its neighbour,
/// and warns if it does with its place. That catches a rewrite that was missed, but cannot prove that none was.
void checkIsolation(const std::shared_ptr<const popef::Model>& model, const PackBatcher& batcher);

}  // namespace poprt::runtime::detail
