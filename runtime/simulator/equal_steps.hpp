// Most steps of a model repeat, and what is worked out for one holds for its equals.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/parallel.hpp"

namespace poprt::simulator {

/// Calls `work(step)` in parallel for one step of each key, and gives each step the result for its key.
template <typename Result>
std::vector<Result> onceForEachKey(const std::vector<std::string>& keys, const auto& work) {
  std::map<std::string_view, std::size_t> firstWithKey;
  std::vector<std::size_t> distinct;
  for (std::size_t step = 0; step < keys.size(); ++step) {
    if (firstWithKey.try_emplace(keys[step], step).second) distinct.push_back(step);
  }
  std::vector<Result> results(keys.size());
  base::parallelFor(std::ssize(distinct),
                    [&](int64_t index, int) { results[distinct[index]] = work(distinct[index]); });
  for (std::size_t step = 0; step < keys.size(); ++step) results[step] = results[firstWithKey.at(keys[step])];
  return results;
}

}  // namespace poprt::simulator
