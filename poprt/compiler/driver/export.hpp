// Takes a job through the engine cache or the pipeline, and delivers the result.
#pragma once

#include <memory>
#include <ostream>
#include <string>

#include "poprt/compiler/driver/job.hpp"
#include "poprt/executable.hpp"

namespace poprt::compiler::driver {

void exportToStream(const Job& job, std::ostream& out);
void exportToFile(const Job& job);
std::shared_ptr<Executable> exportToMemory(const Job& job);

/// The text of `poprt report`. It writes no archive, and so never uses the cache.
std::string summarize(const Job& job);

}  // namespace poprt::compiler::driver
