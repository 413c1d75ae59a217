#include "poprt/compiler/options/progress.hpp"

#include <unistd.h>

#include <cstdio>

#include "poprt/logging.hpp"

namespace poprt::compiler::inline options {

Progress::Progress(const CompilerOptions& options)
    : options_(options), drawsBar_(options.showCompilationProgressBar && ::isatty(STDERR_FILENO) == 1) {
  reach(0);
}

Progress::~Progress() {
  if (drawsBar_) std::fputs("\r\033[K", stderr);  // Erases the bar.
}

StageProgress Progress::stage(int from, int to) {
  return [this, from, to](double done) { reach(from + static_cast<int>(done * (to - from))); };
}

void Progress::reach(int percent) {
  if (percent <= percent_) return;
  percent_ = percent;
  if (options_.compilationProgressLogger) {
    options_.compilationProgressLogger(percent, 100);
  } else {
    logging::info("compiling: {}%", percent);
  }
  if (drawsBar_) std::fprintf(stderr, "\rCompiling [%-50s] %3d%%", std::string(percent / 2, '#').c_str(), percent);
}

}  // namespace poprt::compiler::inline options
