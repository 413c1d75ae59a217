// Takes a job through the engine cache or the pipeline, and delivers the result.
#pragma once

#include <memory>
#include <ostream>
#include <string>

#include "poprt/compiler/driver/job.hpp"
#include "poprt/executable.hpp"
#include "poprt/report/report.hpp"

namespace poprt::compiler::driver {

void exportToStream(const Job& given, std::ostream& out);
void exportToFile(const Job& given);
std::shared_ptr<Executable> exportToMemory(const Job& given);

/// The tile plan's memory and cycles. It writes no archive, and so needs neither the cache nor calibration data.
report::Report reportOn(Job given);
report::Report reportOn(Executable& executable);

/// As Compiler::convert.
std::string convert(const Job& given);

}  // namespace poprt::compiler::driver
