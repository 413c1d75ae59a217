#include "poprt/cli/config.hpp"

#include <algorithm>

#include "poprt/cli/lacking_flags.hpp"
#include "poprt/cli/yaml.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {

namespace {

using enum Literal::Kind;

std::string toPython(const Literal& literal) {  // NOLINT(misc-no-recursion): readYaml bounds the depth.
  const auto quoted = [](const std::string& text) {
    std::string result = "'";
    for (const char character : text)
      result.append(character == '\'' || character == '\\' ? 1 : 0, '\\').push_back(character);
    return result + '\'';
  };
  if (literal.kind == kWord) return quoted(literal.text);
  std::vector<std::string> items;
  items.reserve(literal.items.size());
  for (const Literal& item : literal.items)
    items.push_back((literal.kind == kList ? "" : quoted(literal.keys[items.size()]) + ':') + toPython(item));
  return literal.kind == kList ? formatted("[{}]", join(items, ",")) : formatted("{{{}}}", join(items, ","));
}

/// A mapping gives one NAME=VALUE for each key that has a value.
std::vector<std::string> valuesOf(const std::string& key, const Literal& value) {
  if (value.kind == kWord) return {value.text};
  std::vector<std::string> values;
  for (std::size_t index = 0; index < value.items.size(); ++index) {
    const Literal& item = value.items[index];
    if (value.kind == kList && item.kind != kWord) fail("each entry of '{}' must be one value", key);
    if (item.kind == kList && item.items.empty()) continue;
    values.push_back((value.kind == kList ? "" : value.keys[index] + '=') +
                     (item.kind == kWord ? item.text : toPython(item)));
  }
  return values;
}

FusedModelFlags fusedModelOf(const Literal& entry) {
  FusedModelFlags model;
  for (std::size_t index = 0; const std::string& key : entry.keys) {
    const std::vector<std::string> values = valuesOf(key, entry.items[index++]);
    if (key == "input_shape") {
      model.inputShapes = values;
    } else if (key != "input_model" && key != "precision" && key != "batch_size") {
      refuseIfLacking("--" + key);
      fail("unknown key '{}' in model_fusion; an entry takes input_model, input_shape, precision and batch_size", key);
    } else if (values.size() != 1) {
      fail("'{}' in model_fusion needs one value", key);
    } else if (key == "batch_size") {
      model.batchSize = parseNumber<int64_t>(values[0]).value_or(0);
      if (model.batchSize < 1) fail("batch_size in model_fusion must be a whole number from 1 on, not '{}'", values[0]);
    } else {
      (key == "precision" ? model.precision : model.model) = values[0];
    }
  }
  if (model.model.empty()) fail("each entry of model_fusion needs an input_model");
  return model;
}

}  // namespace

Config readConfig(const std::string& path) {
  const Literal root = readYaml(path);
  Config config;
  withContext([&] { return inQuotes(path); },
              [&] {
                if (root.kind != kDictionary) fail("expected keys, such as input_model");
                for (std::size_t index = 0; const std::string& key : root.keys) {
                  const Literal& value = root.items[index++];
                  if (key != "model_fusion") {
                    config.settings.push_back({key, valuesOf(key, value)});
                  } else if (value.kind == kList) {
                    std::ranges::transform(value.items, std::back_inserter(config.fusedModels), fusedModelOf);
                  } else {
                    fail("model_fusion must be a list");
                  }
                }
              });
  return config;
}

}  // namespace poprt::cli
