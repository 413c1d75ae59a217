// The library's log. Each `{}` in a message is replaced by the next argument, as operator<< prints it:
//
//   poprt::logging::info("loaded {} in {} ms", path, elapsed);
#pragma once

#include <functional>
#include <sstream>
#include <string>
#include <string_view>

namespace poprt::logging {

enum class Level { Trace, Debug, Info, Warn, Err, Critical, Off };

/// Messages below the level are dropped. It starts as POPRT_LOG_LEVEL says, or as Warn.
void setLogLevel(Level level);
Level getLogLevel();

/// Takes TRACE, DEBUG, INFO, WARN, ERR, CRITICAL or OFF in either case, and throws poprt::Error for other names.
void setLogLevel(const std::string& name);

/// Sends messages to `sink`, one call at a time, instead of to stderr. An empty function restores stderr.
void setSink(std::function<void(Level, const std::string&)> sink);

/// Logs a finished message.
void write(Level level, const std::string& message);

template <typename... Args>
void log(Level level, std::string_view format, const Args&... arguments) {
  if (level < getLogLevel()) return;
  std::ostringstream message;
  [[maybe_unused]] const auto substitute = [&](const auto& argument) {
    const std::size_t gap = format.find("{}");
    message << format.substr(0, gap) << (gap == std::string_view::npos ? " " : "") << argument;
    format.remove_prefix(gap == std::string_view::npos ? format.size() : gap + 2);
  };
  (substitute(arguments), ...);
  message << format;
  write(level, message.str());
}

template <typename... Args>
void trace(std::string_view format, const Args&... arguments) {
  log(Level::Trace, format, arguments...);
}

template <typename... Args>
void debug(std::string_view format, const Args&... arguments) {
  log(Level::Debug, format, arguments...);
}

template <typename... Args>
void info(std::string_view format, const Args&... arguments) {
  log(Level::Info, format, arguments...);
}

template <typename... Args>
void warn(std::string_view format, const Args&... arguments) {
  log(Level::Warn, format, arguments...);
}

template <typename... Args>
void err(std::string_view format, const Args&... arguments) {
  log(Level::Err, format, arguments...);
}

template <typename... Args>
void critical(std::string_view format, const Args&... arguments) {
  log(Level::Critical, format, arguments...);
}

}  // namespace poprt::logging
