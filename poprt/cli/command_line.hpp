#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace poprt::cli {

/// The `poprt` command. Returns 0, 1 after a failure, or 2 for wrong usage.
int runCommandLine(const std::vector<std::string>& arguments, std::ostream& out, std::ostream& errors);

}  // namespace poprt::cli
