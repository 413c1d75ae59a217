// The program that `poprt serve` becomes. It stands apart so that nothing else loads gRPC.
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/strings/ascii.h>
#include <sys/resource.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <fstream>
#include <iostream>
#include <thread>

#include "poprt/logging.hpp"
#include "poprt/plugin.hpp"
#include "poprt/server/grpc/grpc_server.hpp"
#include "poprt/server/http/http_server.hpp"
#include "poprt/server/protocol/utf8.hpp"
#include "runtime/base/text.hpp"

namespace poprt::server {
namespace {

struct Flags {
  Settings settings;
  std::size_t maxBodyMb = settings.maxBodyBytes >> 20;
  std::size_t maxMemoryMb = settings.maxMemoryBytes >> 20;
  int idleSeconds = static_cast<int>(settings.idleTime.count());
  int drainSeconds = 25;  // Kubernetes kills after 30.
  double pollSeconds = 1;
  std::string certificateFile;
  std::string keyFile;
  std::string tokenFile;
  std::vector<std::string> plugins;
};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string defaultCacheFolder() {
  if (!environment("XDG_CACHE_HOME").empty()) return environment("XDG_CACHE_HOME") + "/poprt/archives";
  return environment("HOME").empty() ? "" : environment("HOME") + "/.cache/poprt/archives";
}

void declare(CLI::App& app, Flags& flags) {
  Settings& settings = flags.settings;
  settings.loading.cacheFolder = defaultCacheFolder();
  const auto upTo = [](int most) { return CLI::Range(1, most).description(""); };
  app.option_defaults()->always_capture_default();
  app.add_option("models", settings.sources, ".onnx or .popef files, or folders of those or in Triton's layout")
      ->required()
      ->default_str("");
  app.add_option("--host", settings.host, "The address to listen on; 0.0.0.0 is all");
  app.add_option("--http_port", settings.httpPort, "0 picks a free one")->check(CLI::Range(0, 65535).description(""));
  app.add_option("--grpc_port", settings.grpcPort, "0 picks a free one, and -1 turns gRPC off")
      ->check(CLI::Range(-1, 65535).description(""));
  CLI::Option* certificate =
      app.add_option("--tls_cert", flags.certificateFile, "A PEM certificate chain, for both ports")
          ->check(CLI::ExistingFile);
  app.add_option("--tls_key", flags.keyFile, "Its PEM key")->check(CLI::ExistingFile)->needs(certificate);
  certificate->needs("--tls_key");
  app.add_option("--token_file", flags.tokenFile, "The bearer token that clients must send; or set POPRT_TOKEN")
      ->check(CLI::ExistingFile);
  app.add_flag("--keep_going", settings.keepsGoing, "Start even if some models do not load");
  app.add_flag("--allow_load", settings.allowsLoading, "Let clients load and unload the models");
  app.add_option("--max_queue", settings.loading.maxQueue, "Requests of one priority that a model may hold")
      ->check(upTo(INT32_MAX));
  app.add_option("--max_body_mb", flags.maxBodyMb, "Of one request, in MiB")->check(upTo(2047));
  app.add_option("--max_memory_mb", flags.maxMemoryMb, "Of all bodies and answers under way, in MiB")
      ->check(upTo(INT32_MAX));
  app.add_option("--idle_seconds", flags.idleSeconds, "How long a client may stall")->check(upTo(86400));
  app.add_option("--drain_seconds", flags.drainSeconds, "How long requests may take after SIGTERM")
      ->check(CLI::Range(0, 86400).description(""));
  app.add_option("--poll_seconds", flags.pollSeconds, "How often the files are checked for changes")
      ->check(CLI::Range(0.01, 86400.0).description(""));
  app.add_option("--cache_dir", settings.loading.cacheFolder, "Where compiled archives are kept; '' keeps none");
  app.add_option("--custom_library_so_paths", flags.plugins, "Plug-ins to load")->default_str("");
  // For poprt.ray. The server then refuses sequences, and ends when its standard input does.
  app.add_flag("--replica", settings.isReplica)->group("");
}

std::string textOf(const std::string& file) {
  std::ifstream stream(file, std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>{stream}, {});
  const std::string_view contents = absl::StripAsciiWhitespace(withoutByteOrderMark(text));
  if (contents.empty()) fail("'{}' is empty, or cannot be read", file);
  return std::string(contents);
}

Settings settingsFrom(const Flags& flags) {
  Settings settings = flags.settings;
  if (flags.maxBodyMb > flags.maxMemoryMb)
    fail("--max_body_mb cannot be above --max_memory_mb, which is {}", flags.maxMemoryMb);
  settings.maxBodyBytes = flags.maxBodyMb << 20;
  settings.maxMemoryBytes = flags.maxMemoryMb << 20;
  settings.idleTime = std::chrono::seconds(flags.idleSeconds);
  if (!flags.certificateFile.empty()) settings.tlsCertificate = textOf(flags.certificateFile);
  if (!flags.keyFile.empty()) settings.tlsKey = textOf(flags.keyFile);
  settings.token = flags.tokenFile.empty() ? environment("POPRT_TOKEN") : textOf(flags.tokenFile);
  // A secret that failed to arrive must not leave the server open.
  if (settings.token.empty() && std::getenv("POPRT_TOKEN") != nullptr) fail("POPRT_TOKEN is set, but empty");
  if (!std::ranges::all_of(settings.token, absl::ascii_isgraph)) fail("the token must be one word of ASCII");

  std::string& cache = settings.loading.cacheFolder;
  std::error_code error;
  if (!cache.empty()) std::filesystem::create_directories(cache, error);
  if (error) logging::warn("archives are not cached; '{}': {}", printable(std::exchange(cache, "")), error.message());
  return settings;
}

void allowManyConnections() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void stopWhenInputEnds() {
  std::thread([] {
    for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) > 0;) {
    }
    ::kill(::getpid(), SIGTERM);
  }).detach();
}

void announce(const Service& service, const HttpServer& http, const std::optional<GrpcServer>& grpc) {
  const Settings& settings = service.settings();
  if (!http.isOnLoopback() && settings.token.empty())
    logging::warn("anyone who can reach {} may use the models; see --token_file", http.host());
  std::cout << "Serving on " << (settings.tlsKey.empty() ? "http://" : "https://") << http.host() << ':' << http.port();
  if (grpc) std::cout << " and gRPC " << http.host() << ':' << grpc->port();
  std::cout << '\n' << std::flush;
}

int report(std::string_view message, int status) {
  std::cerr << "poprt: " << printable(message) << (status == 2 ? " (see --help)" : "") << '\n';
  return status;
}

void serve(const Flags& flags) {
  sigset_t stopSignals;
  ::sigemptyset(&stopSignals);
  ::sigaddset(&stopSignals, SIGTERM);
  ::sigaddset(&stopSignals, SIGINT);
  ::pthread_sigmask(SIG_BLOCK, &stopSignals, nullptr);  // Before any thread starts, so that all inherit it.
  allowManyConnections();
  if (flags.settings.isReplica) stopWhenInputEnds();
  std::ranges::for_each(flags.plugins, plugin::loadLibrary);

  Service service(settingsFrom(flags));
  HttpServer http(service);
  std::optional<GrpcServer> grpc;
  if (flags.settings.grpcPort >= 0) grpc.emplace(service, http.host());
  std::thread([&] {
    try {
      service.start();
    } catch (const std::exception& error) {
      std::_Exit(report(error.what(), 1));
    }
    announce(service, http, grpc);
    while (true) {
      std::this_thread::sleep_for(std::chrono::duration<double>(flags.pollSeconds));
      service.poll();
    }
  }).detach();

  for (const timespec second{1}; ::sigtimedwait(&stopSignals, nullptr, &second) < 0;) {
    if (grpc) grpc->cancelStalled();
  }
  if (!service.isReady()) std::_Exit(0);
  ::pthread_sigmask(SIG_UNBLOCK, &stopSignals, nullptr);  // A second one ends the process at once.
  logging::info("finishing the requests under way");
  service.drain();
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(flags.drainSeconds);
  http.drain(deadline);
  if (grpc) grpc->drain(deadline);
  http.awaitDrained();
  std::_Exit(0);  // Nothing is left to save, and a model may be in the middle of a long compilation.
}

}  // namespace
}  // namespace poprt::server

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  ::setenv("POPRT_NUM_IPUS", "65536", 0);  // Each replica of an archive with a tile plan attaches simulated ones.
  // gRPC and Protobuf would log each bad handshake and message of any client.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  if (std::getenv("POPRT_LOG_LEVEL") == nullptr) poprt::logging::setLogLevel(poprt::logging::Level::Info);

  CLI::App app("Serves models over HTTP and gRPC, with the Open Inference Protocol.", "poprt serve");
  poprt::server::Flags flags;
  declare(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return poprt::server::report(error.what(), 2);
  }
  serve(flags);
} catch (const std::exception& error) {
  return poprt::server::report(error.what(), 1);
}
