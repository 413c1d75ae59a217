// An inference request and its answer, whichever protocol carries them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "poprt/runtime/run_options.hpp"
#include "poprt/server/protocol/tensors.hpp"

namespace poprt::server {

using Clock = std::chrono::steady_clock;

/// The most inputs, and the most outputs, that a request may name.
constexpr std::size_t kMostTensors = 4096;

struct NamedTensor {
  std::string name;
  runtime::AnyTensor tensor;
  bool isBinary = false;  // Of an output over HTTP: it follows the JSON as raw bytes.
};

struct InferRequest {
  /// std::monostate is a value of a kind that no parameter of ours has.
  using Parameter = std::variant<std::monostate, bool, uint64_t, std::string>;

  struct Output {
    std::string name;
    std::optional<bool> isBinary;
  };

  /// These throw for a value of the wrong kind, and for a feature that we lack. Clients may add parameters of their
  /// own.
  void setParameter(std::string_view name, const Parameter& value);
  static void setParameter(Output& output, std::string_view name, const Parameter& value);
  static void checkInputParameter(std::string_view name);

  std::string id;
  std::vector<NamedTensor> inputs;
  std::vector<Output> outputs;  // None means all.
  bool wantsBinaryOutputs = false;

  uint64_t priority = 0;   // 1 is the highest, and 0 the model's default.
  std::string sequenceId;  // Empty outside a sequence.
  bool startsSequence = false;
  bool endsSequence = false;

  Clock::time_point arrival = Clock::now();  // Of its last byte.
  std::optional<Clock::time_point> deadline;
  runtime::Cancellation cancellation;

  /// Brings the deadline forward to this long after the arrival. 0 sets none.
  void limitTimeTo(uint64_t microseconds);
};

struct InferResponse {
  std::string modelName;
  std::string modelVersion;
  std::string id;
  std::vector<NamedTensor> outputs;
};

}  // namespace poprt::server
