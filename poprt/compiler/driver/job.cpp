#include "poprt/compiler/driver/job.hpp"

#include <filesystem>

#include "runtime/base/fail.hpp"

namespace poprt::compiler::driver {

void refuseToReplace(const std::vector<std::string>& modelFiles, const std::string& destination) {
  for (const std::string& file : modelFiles) {
    if (std::error_code ignored; std::filesystem::equivalent(file, destination, ignored)) {
      fail("writing '{}' would replace a file of the model", destination);
    }
  }
}

}  // namespace poprt::compiler::driver
