// Queues all requests before waiting for any, and recovers from a device fault on the way.
#include "digits/samples.hpp"
#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"

namespace {

void classifyDigits(const std::string& folder) {
  std::vector<Sample> samples = readSamples(folder);  // The buffers must outlive the requests.
  poprt::compiler::CompilerOptions options;
  options.batchSize = 1;
  poprt::runtime::RuntimeConfig config;
  config.autoReset = true;
  poprt::runtime::ModelRunner runner(poprt::compiler::Compiler::compile(folder + "/model.onnx", {}, options), config);
  runner.getDevices().at(0)->injectFault(poprt::ApplicationRuntimeError("a fault, injected for the fourth batch"), 3);

  const auto send = [&](Sample& sample) {
    return runner
        .executeAsync({{"image", {sample.image.data(), sizeof(sample.image)}}},
                      {{"probabilities", {sample.probabilities.data(), sizeof(sample.probabilities)}}})
        .at("probabilities");
  };
  std::vector<std::shared_future<poprt::runtime::TensorMemoryView>> futures(samples.size());
  std::transform(samples.begin(), samples.end(), futures.begin(), send);

  for (std::size_t index = 0; index < samples.size(); ++index) {
    try {
      futures[index].get();
    } catch (const poprt::DeviceError& error) {
      std::printf("%s; trying again\n", error.what());
      send(samples[index]).get();
    }
    samples[index].print();
  }
}

}  // namespace

int main(int argc, char** argv) { return runExample(argc, argv, classifyDigits); }
