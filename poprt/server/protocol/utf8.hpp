#pragma once

#include <utf8_validity.h>

#include <string_view>

namespace poprt::server {

inline bool isUtf8(std::string_view text) { return utf8_range::IsStructurallyValid(text); }

/// Editors on Windows start a file with one.
inline std::string_view withoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace poprt::server
