#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>

#include <nlohmann/json.hpp>

#include "popef/io/atomic_file.hpp"
#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/cli/profile.hpp"
#include "poprt/cli/request.hpp"
#include "runtime/base/formatted.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kWarmUpRequests = 3;
constexpr int kMostProfiledRequests = 31;

double millisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// Returns each request's latency.
std::vector<double> sendRequests(runtime::BaseRunner& runner, const Request& request,
                                 std::span<runtime::OutputTensors> clients, int count) {
  std::vector<double> latencies(count);
  std::atomic<int> next = 0;
  const auto client = [&](runtime::OutputTensors& outputs) {
    for (int index = next++; index < count; index = next++) {
      const auto start = Clock::now();
      request.send(runner, outputs);
      latencies[index] = millisecondsSince(start);
    }
  };
  std::vector<std::future<void>> others;
  for (runtime::OutputTensors& outputs : clients.subspan(1)) {
    others.push_back(std::async(std::launch::async, client, std::ref(outputs)));
  }
  client(clients.front());
  for (std::future<void>& other : others) other.get();
  return latencies;
}

}  // namespace

void BenchCommand::run(std::ostream& out) const {
  const auto files = wordsOf(inputs, "--input");
  const auto loadStart = Clock::now();
  const auto runner = executable ? runnerFor(executable) : runnerFor(archive);
  const double loadMs = millisecondsSince(loadStart);

  Request request(files, *runner);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const auto& [name, sizes] : inputShapes) shapes[name] = parseSizes(sizes, "--input_shape " + name);
  request.fillMissingInputs(randomInputs, shapes);
  std::vector<runtime::OutputTensors> outputs(clients);

  std::optional<popef::io::AtomicFile> trace;
  if (traceFile) trace.emplace(*traceFile);

  const double firstMs = sendRequests(*runner, request, std::span(outputs).first(1), 1).front();
  sendRequests(*runner, request, outputs, kWarmUpRequests - 1);
  const auto start = Clock::now();
  std::vector<double> latencies = sendRequests(*runner, request, outputs, iterations);
  const double perSecond = 1000.0 * iterations / millisecondsSince(start);
  std::ranges::sort(latencies);
  const double median = (latencies[(iterations - 1) / 2] + latencies[iterations / 2]) / 2;
  const auto percentile = [&](int64_t percent) { return latencies[ceilDiv(iterations * percent, 100) - 1]; };
  const double p99 = percentile(99);

  const runtime::RunnerStatistics statistics = runner->getStatistics();
  const uint64_t cycles = statistics.simulatedCycles / statistics.requests;

  // Apart from the timed requests, which it would slow down.
  std::optional<Profile> steps;
  if (profile || trace) {
    cpu::Profiler profiler;  // NOLINT(misc-const-correctness): executors write to it.
    sendRequests(*runner, request, std::span(outputs).first(1), std::min(iterations, kMostProfiledRequests));
    steps.emplace(profiler.steps(), cpu::Profiler::measurePeakFlops());
  }
  if (trace) {
    steps->writeTrace(trace->stream());
    trace->commit();
  }

  if (json) {
    nlohmann::ordered_json result = {{"iterations", iterations},
                                     {"clients", clients},
                                     {"load_ms", loadMs},
                                     {"first_request_ms", firstMs},
                                     {"latency_ms", {{"median", median}, {"p90", percentile(90)}, {"p99", p99}}},
                                     {"requests_per_second", perSecond},
                                     {"simulated_cycles", cycles}};
    if (profile) result["profile"] = steps->toJson();
    out << result.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) << '\n';
    return;
  }
  out << formatted("Wall-clock time, for {} requests from {} client{}\n", iterations, clients, clients == 1 ? "" : "s")
      << formatted("  load        {:.3f} ms, and {:.3f} ms for the first request\n", loadMs, firstMs)
      << formatted("  latency     {:.3f} ms median, {:.3f} ms p99\n", median, p99)
      << formatted("  throughput  {:.1f} requests/s\n", perSecond)
      << formatted("Simulated cycles for one request: {}\n", cycles);
  if (profile) steps->printTable(out);
}

}  // namespace poprt::cli
