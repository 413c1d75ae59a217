#include "poprt/report/report.hpp"

#include <filesystem>

#include "popef/io/atomic_file.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/executable.hpp"
#include "runtime/device/linked_program.hpp"

namespace poprt::cli {

void ReportCommand::run(std::ostream& out) const {
  const device::LinkedProgram linked = device::link(Executable(archive).getPopefModel());
  device::verifyWeights(*linked.model);
  const report::Report summary = report::makeReport(linked.model->name(), linked.program);
  if (htmlFile) {
    if (std::error_code ignored; std::filesystem::equivalent(archive, *htmlFile, ignored)) {
      fail("writing '{}' would replace the archive", *htmlFile);
    }
    popef::io::AtomicFile file(*htmlFile);
    file.stream() << toHtml(summary);
    file.commit();
  }
  out << (json ? toJson(summary) : toText(summary));
}

}  // namespace poprt::cli
