#include "poprt/logging.hpp"

#include <strings.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "runtime/base/fail.hpp"
#include "runtime/base/host_state.hpp"
#include "runtime/base/per_process.hpp"
#include "runtime/base/text.hpp"

namespace poprt::logging {
namespace {

constexpr std::array kLevelNames = {"TRACE", "DEBUG", "INFO", "WARN", "ERR", "CRITICAL", "OFF"};

std::optional<Level> levelNamed(const char* name) {
  const base::StandardLocale locale;  // In Turkish, "info" is not the lower case of "INFO".
  for (std::size_t level = 0; level < kLevelNames.size(); ++level) {
    if (::strcasecmp(name, kLevelNames[level]) == 0) return static_cast<Level>(level);
  }
  return std::nullopt;
}

void writeToStderr(Level level, const std::string& message) {
  std::fprintf(stderr, "poprt %s: %s\n", kLevelNames.at(static_cast<std::size_t>(level)), message.c_str());
}

Level levelFromEnvironment() {
  const char* name = std::getenv("POPRT_LOG_LEVEL");
  if (name == nullptr || *name == '\0') return Level::Warn;
  if (const auto level = levelNamed(name)) return *level;
  writeToStderr(Level::Warn, "POPRT_LOG_LEVEL is " + inQuotes(name) + ", not one of " + join(kLevelNames, ", "));
  return Level::Warn;
}

struct Logger {
  std::atomic<Level> level = levelFromEnvironment();
  std::function<void(Level, const std::string&)> sink = writeToStderr;

  /// Recursive, so that a sink may log.
  static std::recursive_mutex& mutex() { return base::perProcessMutex<Logger, std::recursive_mutex>(); }
};

Logger& logger() {
  static auto& instance = *new Logger;  // Never destroyed: the host's static objects may log as they end.
  return instance;
}

}  // namespace

void setLogLevel(Level level) { logger().level = level; }

Level getLogLevel() { return logger().level; }

void setLogLevel(const std::string& name) {
  const auto level = levelNamed(name.c_str());
  if (!level) fail("unknown log level '{}'; the levels are {}", name, join(kLevelNames, ", "));
  setLogLevel(*level);
}

void setSink(std::function<void(Level, const std::string&)> sink) {
  const std::scoped_lock lock(Logger::mutex());
  logger().sink = sink ? std::move(sink) : writeToStderr;
}

void write(Level level, const std::string& message) {
  if (level < getLogLevel() || level == Level::Off) return;
  const std::scoped_lock lock(Logger::mutex());
  logger().sink(level, message);
}

}  // namespace poprt::logging
