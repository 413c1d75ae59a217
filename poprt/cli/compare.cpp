#include <cmath>

#include <nlohmann/json.hpp>

#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/compiler/driver/comparison.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {
namespace {

using Differences = std::vector<compiler::driver::Difference>;

nlohmann::ordered_json toJson(const Differences& differences) {
  auto list = nlohmann::ordered_json::array();
  for (const auto& [tensor, node, error, cosine] : differences) {
    list.push_back({{"tensor", tensor}, {"node", node}, {"error", error}, {"cosine", cosine}});
  }
  return list;
}

void printTable(const Differences& differences, std::ostream& out) {
  out << "      Error     Cosine  Tensor\n";
  for (const auto& [tensor, node, error, cosine] : differences) {
    const std::string size = std::isfinite(error) ? formatted("{:.2e}", error) : "infinite";
    out << printable(formatted("  {:>9}  {:9.6f}  {} (node '{}')", size, cosine, tensor, node)) << '\n';
  }
}

}  // namespace

void CompareCommand::run(std::ostream& out) const {
  compiler::CompilerOptions options = flags.options();
  if (!flags.precision && options.precision == "fp32") options.precision = "fp16";
  const compiler::driver::Comparison result =
      compiler::driver::comparePrecisions({model, flags.outputs, readTensors(inputs, "--input"),
                                           readTensors(expected, "--expected"), referencePrecision, tolerance},
                                          options);
  if (json) {
    const nlohmann::ordered_json all = {{"precision", options.precision},
                                        {"reference_precision", referencePrecision},
                                        {"tolerance", tolerance},
                                        {"tensors", result.tensors},
                                        {"tensors_past_tolerance", result.tensorsPastTolerance},
                                        {"first", toJson(result.first)},
                                        {"outputs", toJson(result.outputs)},
                                        {"expected", toJson(result.expected)},
                                        {"batches", result.batches}};
    out << all.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) << '\n';
  } else {
    out << formatted("{} against {}: {} of {} tensors differ by more than {} of their largest value.\n",
                     options.precision, referencePrecision, result.tensorsPastTolerance, result.tensors, tolerance);
    if (!result.first.empty()) printTable(result.first, out << "\nThey first part ways at:\n");
    printTable(result.outputs, out << "\nOutputs:\n");
    if (!result.expected.empty()) printTable(result.expected, out << "\nOutputs against the saved ones:\n");
  }
  for (const compiler::driver::Difference& difference : result.expected) {
    if (std::isnan(difference.error) || difference.error > tolerance)
      fail("output '{}' differs from the saved one by more than {} of its largest value", difference.tensor, tolerance);
  }
}

}  // namespace poprt::cli
