// Takes a job through the engine cache or the pipeline, and delivers the result.
#pragma once

#include <memory>
#include <ostream>
#include <string>

#include "poprt/compiler/driver/job.hpp"
#include "poprt/executable.hpp"
#include "poprt/report/report.hpp"

namespace poprt::compiler::driver {

void exportToStream(const Job& job, std::ostream& out);
void exportToFile(const Job& job);
std::shared_ptr<Executable> exportToMemory(const Job& job);

/// The tile plan's memory and cycles. It writes no archive, and so needs neither the cache nor calibration data.
report::Report reportOn(Job job);

}  // namespace poprt::compiler::driver
