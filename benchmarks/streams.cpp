// Sends many speakers' chunks through Silero VAD as streams, interleaved from several threads. Each must give, bit for
// bit, what it gives alone with its state passed by hand. data_dependent.py builds this.
#include <atomic>
#include <cmath>
#include <random>

#include "poprt/runtime/model_runner.hpp"
#include "turns.hpp"

namespace {

using namespace poprt::runtime;  // NOLINT(google-build-using-namespace)

constexpr int kStreams = 1000;
constexpr int kThreads = 8;
constexpr int kChunks = 16;

/// Every third speaker is on the telephone, which takes the model's other branch.
struct Chunk {
  Chunk(int speaker, int index) : rate{speaker % 3 == 0 ? 8000 : 16000}, samples(rate[0] * 36 / 1000) {
    std::mt19937 random(speaker * kChunks + index);
    std::normal_distribution<float> noise(0, 0.02F);
    const float pitch = 0.02F + static_cast<float>(speaker) * 1e-4F;
    float time = 0;
    for (float& sample : samples) sample = 0.3F * std::sin(pitch * time++) + noise(random);
  }

  InputTensors inputs() const {
    return {{"input", {{1, static_cast<int64_t>(samples.size())}, samples}}, {"sr", {{}, rate}}};
  }

  std::vector<int64_t> rate;
  std::vector<float> samples;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: streams SILERO.popef");
  ModelRunner runner(argv[1]);
  const std::vector<float> zeros(std::size_t{2} * 128);
  const HostTensorView silence({2, 1, 128}, zeros);
  std::vector<Stream> streams;
  streams.reserve(kStreams);
  while (streams.size() < kStreams) streams.push_back(runner.openStream({{"stateN", "state"}}, {{"state", silence}}));

  // In each round, a stream goes to whichever thread is free.
  std::vector<std::vector<float>> answers(kStreams);
  double seconds = 0;
  for (int index = 0; index < kChunks; ++index) {
    std::atomic<int> next = 0;
    seconds += secondsOnThreads(kThreads, [&](int) {
      for (int speaker = next++; speaker < kStreams; speaker = next++)
        answers[speaker].push_back(*streams[speaker].run(Chunk(speaker, index).inputs()).at("output").data<float>());
    });
  }

  int differing = 0;
  for (int speaker = 0; speaker < kStreams; ++speaker) {
    OutputTensors last;
    std::vector<float> alone;
    for (int index = 0; index < kChunks; ++index) {
      const Chunk chunk(speaker, index);
      InputTensors inputs = chunk.inputs();
      inputs["state"] = index == 0 ? silence : last.at("stateN");
      last = runner.run(inputs);
      alone.push_back(*last.at("output").data<float>());
    }
    const bool agrees = alone == answers[speaker] && streams[speaker].getState().at("state").toVector<float>() ==
                                                         last.at("stateN").toVector<float>();
    differing += agrees ? 0 : 1;
  }
  std::printf("\n%d streams of %d chunks from %d threads: %d differ from running alone; %.0f chunks a second\n",
              kStreams, kChunks, kThreads, differing, kStreams * kChunks / seconds);
  return differing > 0 ? 1 : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
