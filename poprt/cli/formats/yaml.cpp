#include "poprt/cli/formats/yaml.hpp"

#include <yaml-cpp/yaml.h>

#include <set>

#include "popef/io/input_file.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli::formats {

namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{4} << 20;
constexpr int kMaxYamlDepth = 16;

/// Aliases let a small file stand for any amount, so `room` bounds what comes out.
Literal convert(const YAML::Node& node, int depth, int64_t& room) {  // NOLINT(misc-no-recursion): to kMaxYamlDepth.
  room -= 1 + std::ssize(node.Scalar());
  if (depth > kMaxYamlDepth) fail("it is nested past the limit of {}", kMaxYamlDepth);
  if (room < 0) fail("its aliases expand past the limit of {} bytes", kMaxFileBytes);
  if (node.IsScalar()) return {.text = node.Scalar()};

  Literal literal{.kind = node.IsMap() ? Literal::Kind::kDictionary : Literal::Kind::kList};
  std::set<std::string> keys;
  for (const auto& entry : node) {
    if (node.IsMap()) {
      const std::string key = convert(entry.first, depth + 1, room).text;
      if (!keys.insert(key).second) fail("line {}: key '{}' is given twice", entry.first.Mark().line + 1, key);
      literal.keys.push_back(key);
    }
    literal.items.push_back(
        convert(node.IsMap() ? entry.second : static_cast<const YAML::Node&>(entry), depth + 1, room));
  }
  return literal;
}

Literal parse(std::string_view text) try {
  if (text.size() > kMaxFileBytes) fail("it is past the limit of {} bytes", kMaxFileBytes);
  std::vector<YAML::Node> documents;
  for (const YAML::Node& document : YAML::LoadAll(std::string(text))) {
    if (!document.IsNull()) documents.push_back(document);
  }
  if (documents.size() != 1) fail("{}", documents.empty() ? "it is empty" : "it has several documents");
  int64_t room = kMaxFileBytes;
  return convert(documents.front(), 0, room);
} catch (const YAML::Exception& error) {
  fail("line {}: it is not valid YAML: {}", error.mark.line + 1, error.msg);
}

}  // namespace

Literal readYaml(const std::string& path) {
  const popef::io::Bytes file = popef::io::InputFile(path).read();
  return withContext([&] { return inQuotes(path); }, [&] { return parse(file.text()); });
}

}  // namespace poprt::cli::formats
