#include "poprt/server/models/config_file.hpp"

#include <absl/strings/str_replace.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include "poprt/server/protocol/utf8.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::server {
namespace {

namespace protobuf = google::protobuf;

struct Findings final : protobuf::io::ErrorCollector {
  void RecordError(int line, int /*column*/, std::string_view message) override {
    if (firstError.empty()) firstError = formatted("line {}: {}", line + 1, message);
  }

  // The only warning is: Message type "T" has no field named "name".
  void RecordWarning(int line, int /*column*/, std::string_view message) override {
    const std::vector<std::string_view> parts = split(message, '"');
    ignored.push_back(formatted("{} (line {})", parts.size() > 3 ? parts[3] : message, line + 1));
  }

  std::string firstError;
  std::vector<std::string> ignored;
};

/// Triton's files leave out the colon in `instance_group [...]`, without which Protobuf cannot skip an unknown list.
std::string withColonsBeforeLists(std::string_view text, Findings& findings) {
  using protobuf::io::Tokenizer;
  protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  Tokenizer tokens(&stream, &findings);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);
  std::string result;
  for (int line = 0; tokens.Next(); line = tokens.current().line) {
    if (tokens.current().text == "[" && tokens.previous().type == Tokenizer::TYPE_IDENTIFIER) result += ':';
    result.append(tokens.current().line - line, '\n').append(" ").append(tokens.current().text);
  }
  return result;
}

void checkSettings(const inference::ModelConfig& config) {
  for (const std::string& backend : {config.platform(), config.backend()}) {
    if (!backend.empty() && backend != "onnxruntime_onnx" && backend != "onnxruntime" && backend != "poprt")
      fail("it asks for '{}', but only ONNX models are served", backend);
  }
  if (config.max_batch_size() < 0) fail("max_batch_size cannot be negative");
  if (config.default_model_filename().find('/') != std::string::npos)
    fail("default_model_filename must be a name, and not a path");
  if (config.has_dynamic_batching() && config.has_sequence_batching())
    fail("it has both dynamic_batching and sequence_batching");
  const auto& batching = config.dynamic_batching();
  if (batching.default_priority_level() > batching.priority_levels())
    fail("default_priority_level is past priority_levels");
  for (const auto& state : config.sequence_batching().state()) {
    if (state.initial_state_size() > 1 ||
        (state.initial_state_size() == 1 && !state.initial_state(0).data_file().empty()))
      fail("state '{}' can start only as zeros; send any other value with sequence_start", state.input_name());
  }
}

}  // namespace

ConfigFile parseConfigFile(std::string_view text) {
  text = withoutByteOrderMark(text);
  if (text.find('\0') != std::string_view::npos) fail("it is not UTF-8 text");
  Findings findings;
  protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(32);
  parser.RecordErrorsTo(&findings);
  ConfigFile file;
  // To Protobuf only LF ends a comment, which would otherwise swallow the rest of the file.
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  const bool isParsed = parser.ParseFromString(withColonsBeforeLists(lines, findings), &file.config);
  if (!isParsed || !findings.firstError.empty()) fail("{}", findings.firstError);
  checkSettings(file.config);
  file.ignored = std::move(findings.ignored);
  // With DELAY, Triton refuses no request for being late.
  if (file.config.dynamic_batching().default_queue_policy().timeout_action() ==
      inference::ModelConfig::QueuePolicy::DELAY) {
    file.config.mutable_dynamic_batching()->mutable_default_queue_policy()->clear_default_timeout_microseconds();
    file.ignored.emplace_back("timeout_action: DELAY, and its default_timeout_microseconds");
  }
  for (const auto& input : file.config.input()) {
    if (input.optional()) file.ignored.push_back(formatted("optional (of input '{}')", input.name()));
  }
  return file;
}

}  // namespace poprt::server
