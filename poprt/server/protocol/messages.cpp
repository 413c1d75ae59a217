#include "poprt/server/protocol/messages.hpp"

#include <algorithm>

#include "poprt/server/protocol/refusal.hpp"

namespace poprt::server {
namespace {

using Parameter = InferRequest::Parameter;

bool asTruth(std::string_view name, const Parameter& value) {
  if (!std::holds_alternative<bool>(value)) fail("parameter '{}' must be true or false", name);
  return std::get<bool>(value);
}

uint64_t asCount(std::string_view name, const Parameter& value) {
  if (!std::holds_alternative<uint64_t>(value)) fail("parameter '{}' must be a whole number of 0 or more", name);
  return std::get<uint64_t>(value);
}

/// The quote keeps the text "7" apart from the number 7. Both 0 and "" mean no sequence.
std::string asSequenceId(std::string_view name, const Parameter& value) {
  constexpr std::size_t kLongest = 256;
  if (const auto* text = std::get_if<std::string>(&value)) {
    if (text->size() > kLongest) fail("parameter '{}' has more than {} bytes", name, kLongest);
    return text->empty() ? "" : '"' + *text + '"';
  }
  const uint64_t number = asCount(name, value);
  return number == 0 ? "" : std::to_string(number);
}

}  // namespace

void InferRequest::setParameter(std::string_view name, const Parameter& value) {
  if (name == "binary_data_output") wantsBinaryOutputs = asTruth(name, value);
  if (name == "priority") priority = asCount(name, value);
  if (name == "timeout") limitTimeTo(asCount(name, value));
  if (name == "sequence_id") sequenceId = asSequenceId(name, value);
  if (name == "sequence_start") startsSequence = asTruth(name, value);
  if (name == "sequence_end") endsSequence = asTruth(name, value);
}

void InferRequest::setParameter(Output& output, std::string_view name, const Parameter& value) {
  if (name == "binary_data") output.isBinary = asTruth(name, value);
  if (name == "classification" && asCount(name, value) > 0)
    fail("the classification extension is not supported; ask for the scores");
  checkInputParameter(name);
}

void InferRequest::checkInputParameter(std::string_view name) {
  if (name == "shared_memory_region") fail("the shared memory extension is not supported");
}

void InferRequest::limitTimeTo(uint64_t microseconds) {
  constexpr uint64_t kAsGoodAsNever = uint64_t{1} << 50;  // 35 years, which the clock can still add.
  if (microseconds == 0 || microseconds > kAsGoodAsNever) return;
  deadline = std::min(deadline.value_or(Clock::time_point::max()),
                      arrival + std::chrono::microseconds(static_cast<int64_t>(microseconds)));
}

}  // namespace poprt::server
