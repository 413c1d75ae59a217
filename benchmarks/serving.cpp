// The cost of the runner itself. serving.py builds and runs this.
#include <onnxruntime_cxx_api.h>

#include <array>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"
#include "turns.hpp"

namespace {

using namespace poprt::runtime;  // NOLINT(google-build-using-namespace)

constexpr int kPairs = 15;
constexpr int kBatch = 16;

void compareOverhead(const std::string& model) {
  constexpr int kCalls = 100'000;
  std::array<std::array<float, 4>, 3> data{{{1, 2, 3, 4}, {5, 6, 7, 8}}};
  const auto nanosecondsEach = [&](const std::function<void()>& call) {
    data[2] = {};
    const double seconds = secondsFor([&] {
      for (int done = 0; done < kCalls; ++done) call();
    });
    if (data[2] != std::array<float, 4>{6, 8, 10, 12}) throw std::runtime_error("the sum is wrong");
    return 1e9 * seconds / kCalls;
  };

  ModelRunner runner(poprt::compiler::Compiler::compile(model, {}));
  const InputMemoryView inputs{{"a", {data[0].data(), sizeof(data[0])}}, {"b", {data[1].data(), sizeof(data[1])}}};
  const OutputMemoryView outputs{{"sum", {data[2].data(), sizeof(data[2])}}};

  // The peer's cheapest call: one thread, with every tensor made beforehand.
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(environment, model.c_str(), options);
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  const int64_t size = 4;
  std::vector<Ort::Value> values;
  values.reserve(data.size());
  for (auto& array : data) values.push_back(Ort::Value::CreateTensor(memory, array.data(), size, &size, 1));
  const std::array names = {"a", "b", "sum"};
  const Ort::RunOptions run;

  compareInTurns(
      "One Add, ns: `execute` / ONNX Runtime " + Ort::GetVersionString() + " `Run`", kPairs,
      [&] { return nanosecondsEach([&] { runner.execute(inputs, outputs); }); },
      [&] {
        return nanosecondsEach([&] { session.Run(run, names.data(), values.data(), 2, &names[2], &values[2], 1); });
      });
}

/// Sends `count` requests of so many rows, with every token a 1.
void send(ModelRunner& runner, int rows, int count) {
  std::vector<int64_t> ones(runner.getExecuteInputs().at(0).shape.at(1) * rows, 1);
  InputMemoryView inputs;
  for (const InputDesc& input : runner.getExecuteInputs())
    inputs[input.name] = {ones.data(), ones.size() * sizeof(int64_t)};
  const OutputDesc output = runner.getExecuteOutputs().at(0);
  TensorMemory result(output.sizeInBytes / output.shape[0] * rows);
  while (count-- > 0) runner.execute(inputs, {{output.name, result.getView()}});
}

void compareThroughputs(const std::string& model) {
  const auto compileFor = [&](int64_t batch) {
    poprt::compiler::CompilerOptions options;
    options.dimensions = {{"batch_size", batch}, {"sequence_length", 128}};
    return poprt::compiler::Compiler::compile(model, {}, options);
  };
  RuntimeConfig config;
  config.batchingDim = 0;
  ModelRunner runner(compileFor(kBatch), config);
  const auto rowsPerSecond = [](int threads, int rows, int count, const std::function<ModelRunner&(int)>& runnerOf) {
    return threads * rows * count / secondsOnThreads(threads, [&](int thread) { send(runnerOf(thread), rows, count); });
  };
  const auto shared = [&](int) -> ModelRunner& { return runner; };
  compareInTurns(
      "MiniLM at batch 16, rows/s: 16 clients of single rows / full batches", kPairs,
      [&] { return rowsPerSecond(kBatch, 1, 6, shared); }, [&] { return rowsPerSecond(1, kBatch, 6, shared); });

  for (const int batch : {1, kBatch}) {
    std::array runners = {ModelRunner(compileFor(batch)), ModelRunner(compileFor(batch))};
    const auto own = [&](int thread) -> ModelRunner& { return runners.at(thread); };
    compareInTurns(
        "MiniLM at batch " + std::to_string(batch) + ", rows/s: two busy runners together / one", kPairs,
        [&] { return rowsPerSecond(2, batch, 48 / batch, own); },
        [&] { return rowsPerSecond(1, batch, 96 / batch, own); });
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: serving ONE_ADD.onnx MINILM.onnx");
  std::puts("| Wall-clock medians | First | Second | Ratio |\n| --- | --- | --- | --- |");
  compareOverhead(argv[1]);
  compareThroughputs(argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
