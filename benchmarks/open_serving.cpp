// Serves requests of many shapes with one runner. open_shapes.py builds this, and writes the files that it reads.
//
// A file is tensors end to end, in the model's order. Each is its rank, its sizes and its bytes; the numbers are int64.
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <fstream>
#include <random>

#include "poprt/runtime/model_runner.hpp"
#include "turns.hpp"

namespace {

using namespace poprt::runtime;  // NOLINT(google-build-using-namespace)

constexpr int kClients = 16;

std::vector<OutputTensors> readTensors(const std::string& path, const std::vector<DataDesc>& descs) {
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  const auto read = [&](void* data, std::size_t bytes) { file.read(static_cast<char*>(data), bytes); };
  std::vector<OutputTensors> lists;
  while (file.peek() != EOF) {
    OutputTensors& tensors = lists.emplace_back();
    for (const DataDesc& desc : descs) {
      int64_t rank = 0;
      read(&rank, sizeof(rank));
      std::vector<int64_t> shape(rank);
      read(shape.data(), rank * sizeof(int64_t));
      const popef::TensorInfo info(desc.dataType, shape);
      const TensorMemory memory(info.sizeInBytes());
      read(memory.data.get(), memory.dataSizeBytes);
      tensors[desc.name] = {info, memory};
    }
  }
  return lists;
}

OutputTensors send(ModelRunner& runner, const OutputTensors& request) {
  return runner.run(InputTensors(request.begin(), request.end()));
}

void writeAnswers(ModelRunner& runner, const std::vector<OutputTensors>& requests, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  const auto write = [&](const void* data, std::size_t bytes) { file.write(static_cast<const char*>(data), bytes); };
  for (const OutputTensors& request : requests) {
    const OutputTensors answer = send(runner, request);
    for (const OutputDesc& desc : runner.getExecuteOutputs()) {
      const auto& [info, memory] = answer.at(desc.name);
      const auto rank = static_cast<int64_t>(info.shape().size());
      write(&rank, sizeof(rank));
      write(info.shape().data(), rank * sizeof(int64_t));
      write(memory.data.get(), memory.dataSizeBytes);
    }
  }
}

/// Of float32 outputs, to within a thousandth of each one's largest value.
bool agree(const OutputTensors& actual, const OutputTensors& expected) {
  return std::all_of(expected.begin(), expected.end(), [&](const auto& entry) {
    const HostTensor& own = actual.at(entry.first);
    if (own.info != entry.second.info) return false;
    const auto* values = static_cast<const float*>(own.memory.data.get());
    const auto* begin = static_cast<const float*>(entry.second.memory.data.get());
    const float* end = begin + own.info.numElements();
    float largest = 0;
    for (const float* value = begin; value < end; ++value) largest = std::max(largest, std::abs(*value));
    return std::equal(begin, end, values, [&](float a, float b) { return std::abs(a - b) <= 1e-3 * largest; });
  });
}

double residentMegabytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return static_cast<double>(pages * getpagesize()) / 1e6;
}

/// The last request is a huge one, which is sent once, near the end. Returns the number of wrong answers.
int endure(ModelRunner& runner, const std::vector<OutputTensors>& requests, const std::vector<OutputTensors>& expected,
           int total) {
  std::atomic<int> wrong = 0;
  std::atomic<unsigned> seed = 0;
  const auto sendAtRandom = [&](int count, int clients) {
    return count / secondsOnThreads(clients, [&](int) {
             std::mt19937 random(seed++);
             for (int sent = 0; sent < count; sent += clients) {
               const std::size_t index = random() % (requests.size() - 1);
               wrong += agree(send(runner, requests[index]), expected[index]) ? 0 : 1;
             }
           });
  };
  constexpr int kRounds = 5;
  std::printf("Resident MB after each %d requests from %d threads:", total / kRounds, kClients);
  for (int round = 0; round < kRounds; ++round) {
    sendAtRandom(total / kRounds, kClients);
    std::printf(" %.0f", residentMegabytes());
  }
  const RunnerStatistics statistics = runner.getStatistics();
  wrong += agree(send(runner, requests.back()), expected.back()) ? 0 : 1;
  std::printf("; after a huge request: %.0f", residentMegabytes());
  sendAtRandom(1000, kClients);
  std::printf("; 1000 requests later: %.0f\nRequests in a batch: %.1f\n", residentMegabytes(),
              static_cast<double>(statistics.requests) / static_cast<double>(statistics.batches));
  compareInTurns(
      "Requests a second, from 16 threads and from one", 7, [&] { return sendAtRandom(480, kClients); },
      [&] { return sendAtRandom(480, 1); });
  std::printf("Wrong answers: %d\n", wrong.load());
  return wrong;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4 && argc != 5) throw std::runtime_error("usage: open_serving ARCHIVE REQUESTS ANSWERS [COUNT]");
  ModelRunner runner(argv[1]);
  const std::vector<OutputTensors> requests = readTensors(argv[2], runner.getExecuteInputs());
  // With a count, the answers are the peer's. Without, they are written.
  if (argc == 5)
    return endure(runner, requests, readTensors(argv[3], runner.getExecuteOutputs()), std::stoi(argv[4])) > 0 ? 1 : 0;
  writeAnswers(runner, requests, argv[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
