// The bodies of the KServe v2 inference protocol, with Triton's extension for binary tensor data.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "poprt/runtime/runtime_commons.hpp"

namespace kserve {

class BadRequest : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// JSON, then the bytes of the tensors that it leaves out.
struct Body {
  std::string bytes;
  std::optional<std::size_t> jsonLength;  // Nothing if it is all JSON.
};

class Model {
 public:
  /// With `batches`, the runner's batchingDim is 0, and a request may have any number of rows.
  Model(std::string name, poprt::runtime::BaseRunner& runner, bool batches);

  const std::string& name() const { return name_; }
  nlohmann::json metadata() const;
  Body infer(std::string_view text, std::string_view binary) const;

 private:
  std::vector<int64_t> shapeOf(const poprt::runtime::DataDesc& desc, int64_t rows) const;
  int64_t bytesOf(const poprt::runtime::DataDesc& desc, int64_t rows) const;

  std::string name_;
  poprt::runtime::BaseRunner& runner_;
  bool batches_;
  std::vector<poprt::runtime::InputDesc> inputs_;
  std::vector<poprt::runtime::OutputDesc> outputs_;
};

/// Names need not be valid UTF-8, but JSON must be.
inline std::string dump(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace kserve
