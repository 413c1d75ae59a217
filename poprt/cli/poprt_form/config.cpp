#include "poprt/cli/poprt_form/config.hpp"

#include <algorithm>

#include "poprt/cli/formats/yaml.hpp"
#include "poprt/cli/poprt_form/lacking_flags.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli::poprt_form {

namespace {

using formats::Literal;
using enum Literal::Kind;

FusedModelFlags fusedModelOf(const Literal& entry) {
  FusedModelFlags model;
  for (std::size_t index = 0; const std::string& key : entry.keys) {
    const Setting setting{key, entry.items[index++]};
    if (key == "input_shape") {
      model.inputShapes = setting.asAssignments();
    } else if (key != "input_model" && key != "precision" && key != "batch_size") {
      if (isLackingButHarmless(key, setting.value)) continue;
      fail("unknown key '{}' in model_fusion; an entry takes input_model, input_shape, precision and batch_size", key);
    } else if (const std::vector<std::string> values = setting.asWords(); values.size() != 1) {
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

std::vector<std::string> Setting::asWords() const {
  if (value.kind == kWord) return {value.text};
  if (value.kind == kDictionary && !value.items.empty()) fail("'{}' takes values, and not keys", key);
  std::vector<std::string> words;
  for (const Literal& item : value.items) {
    if (item.kind != kWord) fail("each entry of '{}' must be one value", key);
    words.push_back(item.text);
  }
  return words;
}

Assignments Setting::asAssignments() const {
  if (value.kind != kDictionary) return parseAssignments(asWords(), "--" + key);
  Assignments assignments;
  for (std::size_t index = 0; index < value.keys.size(); ++index) {
    const Literal& item = value.items[index];
    if (item.kind != kList || !item.items.empty()) assignments.emplace(value.keys[index], item);
  }
  return assignments;
}

Config readConfig(const std::string& path) {
  const Literal root = formats::readYaml(path);
  Config config;
  withContext([&] { return inQuotes(path); },
              [&] {
                if (root.kind != kDictionary) fail("expected keys, such as input_model");
                for (std::size_t index = 0; const std::string& key : root.keys) {
                  const Literal& value = root.items[index++];
                  if (key != "model_fusion") {
                    config.settings.push_back({key, value});
                  } else if (value.kind == kList) {
                    std::ranges::transform(value.items, std::back_inserter(config.fusedModels), fusedModelOf);
                  } else {
                    fail("model_fusion must be a list");
                  }
                }
              });
  return config;
}

}  // namespace poprt::cli::poprt_form
