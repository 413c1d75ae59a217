#pragma once

#include "popef/Model.hpp"
#include "poprt/compiler/driver/archive.hpp"

namespace poprt::compiler::driver {

/// The model that reading writeArchive's bytes would give, without the time to write, read and check them.
std::shared_ptr<popef::Model> buildInMemory(const CompiledModel& model, const CompilerOptions& options,
                                            const StageProgress& progress);

}  // namespace poprt::compiler::driver
