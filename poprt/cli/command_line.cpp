#include "poprt/cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <set>

#include "poprt/cli/allocator.hpp"
#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/cli/poprt_form/config.hpp"
#include "poprt/cli/poprt_form/lacking_flags.hpp"
#include "poprt/logging.hpp"
#include "poprt/plugin.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;
constexpr int kMaxClients = 1024;
constexpr int kMaxIterations = 100'000'000;

CLI::Option* addAssignments(CLI::App& app, const std::string& flag, Assignments& assignments, const std::string& help) {
  const auto parse = [flag, &assignments](const std::vector<std::string>& items) {
    assignments = parseAssignments(items, flag);
  };
  return app.add_option_function<std::vector<std::string>>(flag, parse, help);
}

void addInputs(CLI::App& app, Assignments& inputs, const std::string& help) {
  addAssignments(app, "--input", inputs, help)->type_name("NAME=FILE");
}

CLI::Validator isPrecision() { return CLI::IsMember({"fp32", "fp16", "fp8", "fp8_weight"}); }

void declare(CLI::App& app, ModelFlags& flags, const std::string& defaultPrecision) {
  addAssignments(app, "--input_shape", flags.inputShapes, "An input's whole shape")->type_name("NAME=N,N");
  addAssignments(app, "--dim", flags.dimensions, "A symbolic dimension's size")->type_name("NAME=N");
  app.add_option("--batch_size", flags.batchSize, "The size of each input's open first dimension")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  addAssignments(app, "--bind", flags.bindings, "Make an input constant, from a number or a .npy file")
      ->type_name("NAME=VALUE");
  app.add_option("--outputs", flags.outputs, "Tensors to return instead of the model's outputs")->type_name("NAME");
  app.add_option("--precision", flags.precision, "The default is " + defaultPrecision)->check(isPrecision());
  app.add_option("--fp16_skip_op_types", flags.fp16SkipOpTypes, "ONNX operator types that stay in fp32")
      ->delimiter(',')
      ->type_name("TYPE");
  app.add_option("--fp8_skip_op_names", flags.fp8SkipOpNames, "ONNX nodes that stay in fp16")
      ->delimiter(',')
      ->type_name("NAME");
  addAssignments(app, "--calibrate", flags.calibration, "Real samples of an input, for the scales of fp8")
      ->type_name("NAME=FILE");
  addAssignments(app, "--fp8_input_range", flags.fp8InputRanges,
                 "Instead, the largest input of a product, or of all: *")
      ->type_name("NODE=N");
  addAssignments(app, "--compiler_options", flags.compilerOptions, "Fields of CompilerOptions, in snake_case")
      ->type_name("KEY=VALUE");
}

void declare(CLI::App& app, CompileFlags& flags) {
  declare(app, flags, "fp32");
  app.add_option("--ipu_version", flags.ipuVersion,
                 "The target: ipu21, ipu2 or cpu. The default is ipu21 if the model fits");
  app.add_flag("--pack", flags.pack, "Make a text model take packs of requests of any length");
  app.add_option("--manual_sharding_config", flags.shardingFile, "A YAML list of node, device and stage")
      ->type_name("FILE");
}

void declare(CLI::App& app, CompileCommand& command) {
  app.add_option("model", command.models, "The ONNX file, or several to fuse")->required();
  app.add_option("-o,--output", command.archive, "The archive to write")->required()->type_name("FILE");
  declare(app, command.flags);
}

void declare(CLI::App& app, CompareCommand& command) {
  app.add_option("model", command.model, "The ONNX file")->required();
  addInputs(app, command.inputs, "Samples of an input, from a .npy file; any other is seeded");
  addAssignments(app, "--expected", command.expected, "Saved outputs for those samples")->type_name("NAME=FILE");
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
  addAssignments(app, "--input_shape", command.inputShapes, "The shape of such an input, if it has open axes")
      ->type_name("NAME=N,N");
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
  app.add_option("archive", command.files, "The .popef file; or .onnx files, with the flags of compile")->required();
  CLI::App& compileFlags = *app.add_option_group("For a model");
  declare(compileFlags, command.flags);
  compileFlags.callback([&] {
    for (const CLI::Option* option : compileFlags.get_options()) {
      if (!option->empty()) command.compileFlag = option->get_name();
    }
  });
  app.add_flag("--json", command.json, "Print JSON");
  app.add_option("--html", command.htmlFile, "Also write a page with charts")->type_name("FILE");
}

void declare(CLI::App& app, TuneCommand& command) {
  app.add_option("model", command.model, "The ONNX file")->required();
  app.add_option("--max_latency_ms", command.maxLatencyMilliseconds, "Only settings whose batch takes no longer")
      ->type_name("N");
  app.add_flag("--json", command.json, "Print JSON");
  app.add_option("--html", command.htmlFile, "Also write a page with charts")->type_name("FILE");
  CLI::App& compileFlags = *app.add_option_group("As for compile; what they set is not searched");
  declare(compileFlags, command.flags);
  compileFlags.callback([&] {
    std::vector<CLI::Option*> options = compileFlags.get_options();
    options.push_back(app.get_option("--custom_library_so_paths"));
    for (const CLI::Option* option : options) {
      if (option->empty()) continue;
      command.typedFlags.push_back(option->get_name());
      if (option->get_expected_min() > 0) std::ranges::copy(option->results(), std::back_inserter(command.typedFlags));
    }
  });
}

void declare(CLI::App& app, InspectCommand& command) {
  app.add_option("archive", command.file, "The .popef file, or an .onnx file")->required();
  app.add_flag("--json", command.json, "Print JSON");
}

void declare(CLI::App& app, poprt_form::Command& command) {
  app.add_option("-i,--input_model", command.model, "The ONNX file")->type_name("FILE");
  app.add_flag("--export_popef", command.exportsArchive, "Write executable.popef");
  app.add_option("--output_dir", command.outputFolder, "Where it goes; the current folder by default")
      ->type_name("DIR");
  app.add_flag("--run", command.runs, "Time the model on random data");
  app.add_flag("--show", command.shows, "List the model's inputs and outputs");
  declare(app, command.flags);
  addAssignments(app, "--pack_args", command.packArguments, "As --pack, with max_valid_num and segment_max_size")
      ->type_name("KEY=VALUE");
  for (const std::string key : {"batches_per_step", "num_io_tiles", "available_memory_proportion"}) {
    app.add_option("--" + key, command.optionFlags[key], "As in --compiler_options")->type_name("N");
  }
  app.add_option("--batch_axis", command.batchAxis, "Must be 0");
  app.add_flag("--disable_compilation_progress_bar", command.hidesProgress, "Draw no bar");
  app.add_option_function<std::string>(
      "--logging_level",
      [](const std::string& name) {
        logging::setLogLevel(name == "WARNING" ? "WARN" : name == "ERROR" ? "ERR" : name);
      },
      "DEBUG, INFO, WARNING, ERROR or CRITICAL");
  app.add_option("-o,--output_model", command.convertedModel,
                 "Write an ONNX file that carries the shapes, precision and packing");
  app.add_option("--convert_version", command.convertedOpset, "Has no effect: every opset is compiled as it is");
}

void addPlugins(CLI::App& app) {
  const auto load = [](const std::vector<std::string>& paths) { std::ranges::for_each(paths, plugin::loadLibrary); };
  app.add_option_function<std::vector<std::string>>("--custom_library_so_paths", load, "Plug-ins to load")
      ->type_name("FILE");
}

/// Null unless the flag takes NAME=VALUE.
Assignments* assignmentsOf(const std::string& key, poprt_form::Command& command) {
  ModelFlags& flags = command.flags;
  const std::map<std::string, Assignments*> byKey = {{"input_shape", &flags.inputShapes},
                                                     {"dim", &flags.dimensions},
                                                     {"bind", &flags.bindings},
                                                     {"calibrate", &flags.calibration},
                                                     {"fp8_input_range", &flags.fp8InputRanges},
                                                     {"compiler_options", &flags.compilerOptions},
                                                     {"pack_args", &command.packArguments}};
  return byKey.contains(key) ? byKey.at(key) : nullptr;
}

/// The command line wins, name by name, also where one side has a flag and the other an entry of compiler_options.
void applyConfig(const std::string& path, CLI::App& app, poprt_form::Command& command) {
  poprt_form::Config config = poprt_form::readConfig(path);
  command.fusedModels = std::move(config.fusedModels);
  const Assignments typedOptions = command.flags.compilerOptions;
  std::set<std::string> typedFlags;
  for (const CLI::Option* option : app.parse_order()) typedFlags.insert(option->get_single_name());
  const auto inFile = [&] { return inQuotes(path); };

  for (const poprt_form::Setting& setting : config.settings) {
    const std::string& key = setting.key;
    if (poprt_form::isLackingButHarmless(key, setting.value)) continue;
    if (Assignments* assignments = assignmentsOf(key, command)) {
      for (const auto& [name, value] : withContext(inFile, [&] { return setting.asAssignments(); })) {
        if (key != "compiler_options" || !typedFlags.contains(name)) assignments->try_emplace(name, value);
      }
      continue;
    }
    CLI::Option* option =
        key == "config_yaml" || key == "help" || key == "version" ? nullptr : app.get_option_no_throw("--" + key);
    if (option == nullptr) throw UsageError(formatted("'{}': unknown key '{}'", path, key));
    const std::vector<std::string> values = withContext(inFile, [&] { return setting.asWords(); });
    if (typedFlags.contains(key) || typedOptions.contains(key) || values.empty()) continue;
    if (values.size() > 1 && option->get_items_expected_max() <= 1)
      throw UsageError(formatted("'{}': key '{}' takes one value", path, key));
    try {
      option->add_result(values)->run_callback();
    } catch (const CLI::ParseError& error) {
      throw UsageError(formatted("'{}': {}", path, error.what()));
    }
  }
}

template <typename Command>
void addCommand(CLI::App& parent, const std::string& name, const std::string& help, auto&... streams) {
  CLI::App& app = *parent.add_subcommand(name, help);
  const auto command = std::make_shared<Command>();
  if constexpr (requires { command->archive; } && !requires { command->flags; }) {
    app.add_option("archive", command->archive, "The .popef file")->required();
  }
  declare(app, *command);
  addPlugins(app);
  app.callback([command, &parent, &streams...] {
    if (!parent.parse_order().empty())
      throw UsageError(formatted("{} cannot come before a subcommand", parent.parse_order().front()->get_name()));
    command->run(streams...);
  });
}

}  // namespace

int runCommandLine(const std::vector<std::string>& arguments, std::ostream& out, std::ostream& errors) {
  CLI::App app("Compiles ONNX models to .popef archives, and runs them.", "poprt");
  app.set_version_flag("-v,--version", "poprt " POPRT_VERSION "\nallocator: " + activeAllocator());
  app.require_subcommand(0, 1);
  addCommand<CompileCommand>(app, "compile", "Compile an ONNX model to an archive", out);
  addCommand<CompareCommand>(app, "compare", "Find where a model's values at two precisions part ways", out);
  addCommand<RunCommand>(app, "run", "Run an archive on .npy files", out);
  addCommand<BenchCommand>(app, "bench", "Time an archive", out);
  addCommand<ReportCommand>(app, "report", "Show an archive's or a model's tile memory and simulated cycles", out);
  addCommand<TuneCommand>(app, "tune", "Search for the settings that make a model fastest on the simulated IPU", out,
                          errors);
  addCommand<InspectCommand>(app, "inspect", "Check an archive and list its contents, or a model's", out);
  app.add_subcommand("serve", "Serve models over HTTP and gRPC");  // For the help. The server reads its own flags.

  app.option_defaults()->group("Without a subcommand, as in Graphcore's PopRT");
  poprt_form::Command poprtForm;
  std::optional<std::string> configFile;
  declare(app, poprtForm);
  addPlugins(app);
  app.add_option("--config_yaml", configFile, "These flags as keys, and a model_fusion list")->type_name("FILE");

  const auto report = [&](const std::string& message, int status) {
    errors << "poprt: " << printable(message) << (status == kWrongUsage ? " (see --help)" : "") << '\n';
    return status;
  };
  try {
    if (arguments.empty())
      throw UsageError("give a command: compile, compare, run, bench, report, tune, inspect or serve");
    if (arguments.front() == "serve") becomeServer({arguments.begin() + 1, arguments.end()});
    const std::vector<std::string> known = poprt_form::withoutLackingFlags(arguments);
    app.parse(std::vector(known.rbegin(), known.rend()));  // CLI11 takes them from the back.
    if (app.got_subcommand("serve")) throw UsageError("serve must come first");
    if (configFile) applyConfig(*configFile, app, poprtForm);
    if (app.get_subcommands().empty()) poprtForm.run(out);
  } catch (const CLI::Success& helpOrVersion) {
    return app.exit(helpOrVersion, out, errors);
  } catch (const CLI::ParseError& error) {
    const std::string message = error.what();  // Some begin with the name of the command.
    return report(message.substr(message.starts_with("poprt: ") ? 7 : 0), kWrongUsage);
  } catch (const UsageError& error) {
    return report(error.what(), kWrongUsage);
  } catch (const std::exception& error) {
    return report(error.what(), kFailure);
  }
  return out.flush() ? 0 : report("cannot write to standard output", kFailure);
}

}  // namespace poprt::cli
