// Ten threads each send one image to a model that takes four. The runner puts them together.
#include <future>

#include "digits/samples.hpp"
#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"

namespace {

void classifyDigits(const std::string& folder) {
  poprt::compiler::CompilerOptions options;
  options.batchSize = 4;
  poprt::runtime::RuntimeConfig config;
  config.batchingDim = 0;
  config.timeoutNS = std::chrono::milliseconds(5);  // The last two images wait this long for company.
  poprt::runtime::ModelRunner runner(poprt::compiler::Compiler::compile(folder + "/model.onnx", {}, options), config);

  std::vector<std::future<Sample>> clients;
  for (Sample& given : readSamples(folder)) {
    clients.push_back(std::async(std::launch::async, [&runner, sample = given]() mutable {
      runner.execute({{"image", {sample.image.data(), sizeof(sample.image)}}},
                     {{"probabilities", {sample.probabilities.data(), sizeof(sample.probabilities)}}});
      return sample;
    }));
  }
  for (std::future<Sample>& client : clients) client.get().print();

  const poprt::runtime::RunnerStatistics statistics = runner.getStatistics();
  std::printf("%lu requests in %lu batches, %.0f%% full\n", statistics.requests, statistics.batches,
              100 * statistics.batchFill);
}

}  // namespace

int main(int argc, char** argv) { return runExample(argc, argv, classifyDigits); }
