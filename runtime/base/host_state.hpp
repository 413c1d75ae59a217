// Keeps the settings of the program that hosts us from changing an answer. Each class acts on its own thread alone, and
// gives the host's setting back when it ends.
#pragma once

#include <clocale>

namespace poprt::base {

/// IEEE 754's default: round to nearest, subnormal numbers as they are, and no traps.
class StandardFloatMode {
 public:
  StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode();

 private:
  unsigned previous_;
  int previousRounding_;
};

/// The "C" locale. libonnx reads the numbers in its operators' definitions with std::stof, which follows the locale.
class StandardLocale {
 public:
  StandardLocale();
  StandardLocale(const StandardLocale&) = delete;
  StandardLocale& operator=(const StandardLocale&) = delete;
  ~StandardLocale();

 private:
  locale_t previous_;
};

}  // namespace poprt::base
