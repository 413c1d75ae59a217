#include "poprt/cli/command_line.hpp"

#include <CLI/CLI.hpp>

#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;
constexpr int kMaxClients = 1024;
constexpr int kMaxIterations = 100'000'000;

void addInputs(CLI::App& app, std::vector<std::string>& inputs, const std::string& help) {
  app.add_option("--input", inputs, help)->type_name("NAME=FILE");
}

CLI::Validator isPrecision() { return CLI::IsMember({"fp32", "fp16", "fp8", "fp8_weight"}); }

void declare(CLI::App& app, ModelFlags& flags, const std::string& defaultPrecision) {
  app.add_option("--input_shape", flags.inputShapes, "An input's whole shape")->type_name("NAME=N,N");
  app.add_option("--dim", flags.dimensions, "A symbolic dimension's size")->type_name("NAME=N");
  app.add_option("--batch_size", flags.batchSize, "The size of each input's open first dimension")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  app.add_option("--bind", flags.bindings, "Make an input constant, from a .npy file")->type_name("NAME=FILE");
  app.add_option("--outputs", flags.outputs, "Tensors to return instead of the model's outputs")->type_name("NAME");
  app.add_option("--precision", flags.precision, "The default is " + defaultPrecision)->check(isPrecision());
  app.add_option("--fp16_skip_op_types", flags.fp16SkipOpTypes, "ONNX operator types that stay in fp32")
      ->delimiter(',')
      ->type_name("TYPE");
  app.add_option("--fp8_skip_op_names", flags.fp8SkipOpNames, "ONNX nodes that stay in fp16")
      ->delimiter(',')
      ->type_name("NAME");
  app.add_option("--calibrate", flags.calibration, "A typical input, for the scales of fp8")->type_name("NAME=FILE");
  app.add_option("--compiler_options", flags.compilerOptions, "Fields of CompilerOptions, in snake_case")
      ->type_name("KEY=VALUE");
}

void declare(CLI::App& app, CompileCommand& command) {
  app.add_option("model", command.models, "The ONNX file, or several to fuse")->required();
  app.add_option("-o,--output", command.archive, "The archive to write")->required()->type_name("FILE");
  declare(app, command.flags, "fp32");
  app.add_option("--ipu_version", command.ipuVersion, "The target: ipu21 (the default), ipu2 or cpu");
  app.add_flag("--pack", command.pack, "Make a text model take packs of requests of any length");
}

void declare(CLI::App& app, CompareCommand& command) {
  app.add_option("model", command.model, "The ONNX file")->required();
  addInputs(app, command.inputs, "An input, from a .npy file; any other is seeded");
  declare(app, command.flags, "fp16");
  app.add_option("--reference_precision", command.referencePrecision, "What to compare with")
      ->check(isPrecision())
      ->capture_default_str();
  app.add_option("--tolerance", command.tolerance, "As a share of a tensor's largest value")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_flag("--json", command.json, "Print JSON");
}

void declare(CLI::App& app, RunCommand& command) {
  addInputs(app, command.inputs, "An input, from a .npy file");
  app.add_option("--output_dir", command.outputFolder, "Where output_N.npy go")->required()->type_name("DIR");
}

void declare(CLI::App& app, BenchCommand& command) {
  addInputs(app, command.inputs, "An input, from a .npy file; any other is zeros");
  app.add_option("--iterations", command.iterations, "Timed requests, over all clients")
      ->check(CLI::Range(1, kMaxIterations))
      ->capture_default_str();
  app.add_option("--clients", command.clients, "Threads that send requests")
      ->check(CLI::Range(1, kMaxClients))
      ->capture_default_str();
  app.add_flag("--profile", command.profile, "Also time each step, beside the CPU's peak");
  app.add_option("--trace", command.traceFile, "Also write the steps' times for Perfetto")->type_name("FILE");
  app.add_flag("--json", command.json, "Print JSON");
}

void declare(CLI::App& app, ReportCommand& command) {
  app.add_flag("--json", command.json, "Print JSON");
  app.add_option("--html", command.htmlFile, "Also write a page with charts")->type_name("FILE");
}

void declare(CLI::App& app, InspectCommand& command) { app.add_flag("--json", command.json, "Print JSON"); }

template <typename Command>
void addCommand(CLI::App& parent, const std::string& name, const std::string& help, std::ostream& out) {
  CLI::App& app = *parent.add_subcommand(name, help);
  const auto command = std::make_shared<Command>();
  if constexpr (!requires { command->flags; }) {
    app.add_option("archive", command->archive, "The .popef file")->required();
  }
  declare(app, *command);
  app.callback([command, &out] { command->run(out); });
}

}  // namespace

int runCommandLine(const std::vector<std::string>& arguments, std::ostream& out, std::ostream& errors) {
  CLI::App app("Compiles ONNX models to .popef archives, and runs them.", "poprt");
  app.set_version_flag("--version", "poprt " POPRT_VERSION);
  app.require_subcommand(0, 1);
  addCommand<CompileCommand>(app, "compile", "Compile an ONNX model to an archive", out);
  addCommand<CompareCommand>(app, "compare", "Find where a model's values at two precisions part ways", out);
  addCommand<RunCommand>(app, "run", "Run an archive on .npy files", out);
  addCommand<BenchCommand>(app, "bench", "Time an archive", out);
  addCommand<ReportCommand>(app, "report", "Show an archive's tile memory and simulated cycles", out);
  addCommand<InspectCommand>(app, "inspect", "Check an archive and list its contents", out);

  const auto report = [&](const std::string& message, int status) {
    errors << "poprt: " << printable(message) << (status == kWrongUsage ? " (see --help)" : "") << '\n';
    return status;
  };
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));  // CLI11 takes them from the back.
    if (app.get_subcommands().empty())
      throw UsageError("give a command: compile, compare, run, bench, report or inspect");
  } catch (const CLI::Success& helpOrVersion) {
    return app.exit(helpOrVersion, out, errors);
  } catch (const CLI::ParseError& error) {
    return report(error.what(), kWrongUsage);
  } catch (const UsageError& error) {
    return report(error.what(), kWrongUsage);
  } catch (const std::exception& error) {
    return report(error.what(), kFailure);
  }
  return out.flush() ? 0 : report("cannot write to standard output", kFailure);
}

}  // namespace poprt::cli
