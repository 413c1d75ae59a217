#include "poprt/cli/formats/sharding_list.hpp"

#include <algorithm>

#include "poprt/cli/formats/yaml.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli::formats {

namespace {

compiler::ShardingCut cutOf(const Literal& entry) {
  if (entry.kind != Literal::Kind::kDictionary) fail("expected the keys node, device and stage");
  compiler::ShardingCut cut;
  for (std::size_t index = 0; const std::string& key : entry.keys) {
    const std::string& value = entry.items[index++].text;
    if (key == "node") {
      cut.node = value;
    } else if (key == "device" || key == "stage") {
      const std::optional<int64_t> number = parseNumber<int64_t>(value);
      if (!number || *number < 0) fail("{} must be a whole number from 0 on, not '{}'", key, value);
      (key == "device" ? cut.device : cut.stage) = *number;
    } else {
      fail("unknown key '{}'; the keys are node, device and stage", key);
    }
  }
  if (cut.node.empty() || std::ranges::count(entry.keys, "device") == 0) fail("it needs a node and a device");
  return cut;
}

}  // namespace

std::vector<compiler::ShardingCut> readShardingCuts(const std::string& path) {
  const Literal list = readYaml(path);
  if (list.kind != Literal::Kind::kList || list.items.empty())
    fail("'{}': expected a list of entries with node, device and stage", path);
  std::vector<compiler::ShardingCut> cuts;
  cuts.reserve(list.items.size());
  for (const Literal& entry : list.items) {
    cuts.push_back(
        withContext([&] { return formatted("'{}': entry {}", path, cuts.size() + 1); }, [&] { return cutOf(entry); }));
  }
  return cuts;
}

}  // namespace poprt::cli::formats
