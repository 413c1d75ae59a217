// PackRunner against ONNX Runtime, and against padding. packing.py builds and runs this.
#include <onnxruntime_cxx_api.h>

#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <random>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"
#include "poprt/runtime/pack_runner.hpp"
#include "turns.hpp"

namespace {

using namespace poprt::runtime;  // NOLINT(google-build-using-namespace)
using Tokens = std::vector<int64_t>;

constexpr int64_t kLongest = 128;
constexpr int kPairs = 9;

/// Lengths from normal(64, 64), clipped.
std::vector<Tokens> drawSequences(int count) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): each run has the same workload.
  std::vector<Tokens> sequences(count);
  for (Tokens& ids : sequences) {
    ids.resize(std::clamp<int64_t>(std::llround(std::normal_distribution<>(64, 64)(random)), 1, kLongest));
    for (int64_t& id : ids) id = std::uniform_int_distribution<int64_t>(1000, 30000)(random);
  }
  return sequences;
}

/// Some sequences, padded to one length, and room for their outputs.
struct Call {
  Call(const Tokens* first, int64_t rows, int64_t length) : shape{rows, length} {
    for (const char* name : {"input_ids", "attention_mask", "token_type_ids"}) inputs[name].resize(rows * length);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy(first[row].begin(), first[row].end(), &inputs["input_ids"][row * length]);
      std::fill_n(&inputs["attention_mask"][row * length], first[row].size(), 1);
    }
  }

  void allocate(const std::vector<OutputDesc>& descs) {
    for (const OutputDesc& desc : descs) outputViews[desc.name] = outputs.emplace_back(desc.sizeInBytes).getView();
  }

  std::array<int64_t, 2> shape;
  std::map<std::string, Tokens> inputs;
  std::vector<TensorMemory> outputs;
  OutputMemoryView outputViews;
};

std::vector<Call> callsFor(const PackRunner& runner, const std::vector<Tokens>& sequences) {
  std::vector<Call> calls;
  calls.reserve(sequences.size());
  for (const Tokens& ids : sequences)
    calls.emplace_back(&ids, 1, ids.size()).allocate(runner.getRequestOutputs(ids.size()));
  return calls;
}

void serve(BaseRunner& runner, std::vector<Call>& calls) {
  const std::vector<InputDesc> descs = runner.getExecuteInputs();
  std::vector<OutputFutureMemoryView> pending;
  for (Call& call : calls) {
    InputMemoryView inputs;
    for (const InputDesc& desc : descs)
      inputs[desc.name] = {call.inputs[desc.name].data(), call.inputs[desc.name].size() * sizeof(int64_t)};
    pending.push_back(runner.executeAsync(inputs, call.outputViews));
  }
  for (OutputFutureMemoryView& futures : pending) futures.begin()->second.get();
}

class Peer {
 public:
  Peer(const std::string& model, GraphOptimizationLevel level)
      : session_(environment_, model.c_str(), optionsFor(level)),
        inputNames_(session_.GetInputNames()),
        outputNames_(session_.GetOutputNames()) {}

  std::vector<Ort::Value> run(Call& call) {
    std::vector<Ort::Value> values;
    values.reserve(inputNames_.size());
    for (const std::string& name : inputNames_) {
      Tokens& data = call.inputs.at(name);
      values.push_back(Ort::Value::CreateTensor(memory_, data.data(), data.size(), call.shape.data(), 2));
    }
    return session_.Run(Ort::RunOptions(), pointersTo(inputNames_).data(), values.data(), values.size(),
                        pointersTo(outputNames_).data(), outputNames_.size());
  }

 private:
  static Ort::SessionOptions optionsFor(GraphOptimizationLevel level) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(level);
    return options;
  }

  static std::vector<const char*> pointersTo(const std::vector<std::string>& names) {
    std::vector<const char*> pointers(names.size());
    std::transform(names.begin(), names.end(), pointers.begin(), [](const std::string& name) { return name.c_str(); });
    return pointers;
  }

  Ort::Env environment_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  Ort::Session session_;
  std::vector<std::string> inputNames_;
  std::vector<std::string> outputNames_;
};

std::shared_ptr<poprt::Executable> compile(const std::string& model, int64_t rows, bool pack) {
  poprt::compiler::CompilerOptions options;
  options.dimensions = {{"batch_size", rows}, {"sequence_length", kLongest}};
  options.pack = pack;
  return poprt::compiler::Compiler::compile(model, {}, options);
}

/// Relative to the largest value, and infinite if the sizes differ or a value is not a number.
double errorOf(const TensorMemory& actual, const Ort::Value& expected) {
  const std::size_t count = expected.GetTensorTypeAndShapeInfo().GetElementCount();
  if (actual.dataSizeBytes != count * sizeof(float)) return INFINITY;
  double error = 0;
  double largest = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const double wanted = expected.GetTensorData<float>()[index];
    const double difference = std::abs(static_cast<const float*>(actual.data.get())[index] - wanted);
    error = std::isnan(difference) ? INFINITY : std::max(error, difference);
    largest = std::max(largest, std::abs(wanted));
  }
  return error / largest;
}

bool check(const std::filesystem::path& model) {
  const auto executable = compile(model, 3, true);
  const std::vector<Tokens> sequences = drawSequences(16);
  Peer peer(model, ORT_DISABLE_ALL);
  std::vector<std::vector<Ort::Value>> expected;
  for (Call& call : callsFor(PackRunner(executable), sequences)) expected.push_back(peer.run(call));

  std::array<PackRunnerConfig, 4> configs;
  configs.fill(PackRunnerConfig(5000));
  configs[1].enableSingleRowMode("attention_mask");
  configs[2].enableSingleRowMode("attention_mask");
  configs[3].enableSingleRowMode("attention_mask", "", 1);
  configs[2].algo = configs[3].algo = PackAlgorithm::FirstFit;
  std::printf("| %s |", model.parent_path().filename().c_str());
  bool right = true;
  for (const PackRunnerConfig& config : configs) {
    PackRunner runner(executable, config);
    std::vector<Call> calls = callsFor(runner, sequences);
    serve(runner, calls);
    double worst = 0;
    for (std::size_t call = 0; call < calls.size(); ++call) {
      for (std::size_t output = 0; output < expected[call].size(); ++output)
        worst = std::max(worst, errorOf(calls[call].outputs.at(output), expected[call][output]));
    }
    std::printf(" %.1e |", worst);
    right = right && worst < 1e-3;
  }
  std::puts("");
  return right;
}

void measure(const std::string& model) {
  constexpr int kRows = 16;
  constexpr int kRequests = 256;
  constexpr int kTimeoutMicroseconds = 1500;
  std::vector<Tokens> sequences = drawSequences(kRequests);
  PackRunner packer(compile(model, kRows, true), PackRunnerConfig(kTimeoutMicroseconds));
  const auto secondsToServe = [](BaseRunner& runner, std::vector<Call>& calls) {
    return secondsFor([&] { serve(runner, calls); });
  };
  std::vector<Call> alone = callsFor(packer, sequences);
  const auto packed = [&] { return kRequests / secondsToServe(packer, alone); };

  ModelRunner padder(compile(model, kRows, false));
  std::vector<Call> padded;
  for (int first = 0; first < kRequests; first += kRows)
    padded.emplace_back(&sequences[first], kRows, kLongest).allocate(padder.getExecuteOutputs());
  std::puts("\n| Wall-clock medians, MiniLM at 16 x 128 | First | Second | Ratio |\n| --- | --- | --- | --- |");
  compareInTurns("Requests/s: packed / padded ModelRunner", kPairs, packed,
                 [&] { return kRequests / secondsToServe(padder, padded); });

  Peer peer(model, ORT_ENABLE_ALL);
  std::sort(sequences.begin(), sequences.end(), [](const Tokens& a, const Tokens& b) { return a.size() < b.size(); });
  for (const int rows : {1, 4, 16}) {
    std::vector<Call> sorted;
    for (int first = 0; first < kRequests; first += rows)
      sorted.emplace_back(&sequences[first], rows, sequences[first + rows - 1].size());
    const std::string way = rows == 1 ? "one by one" : "sorted batches of " + std::to_string(rows);
    compareInTurns("Requests/s: packed / ONNX Runtime, " + way, kPairs, packed, [&] {
      return kRequests / secondsFor([&] {
               for (Call& call : sorted) peer.run(call);
             });
    });
  }

  std::vector<Call> lone = callsFor(packer, {Tokens(16, 2000)});
  std::vector<Call> full = callsFor(packer, std::vector(kRows, Tokens(kLongest, 2000)));
  compareInTurns(
      "ms: a lone 16-token request, less the timeout / a full pack", kPairs,
      [&] { return 1e3 * secondsToServe(packer, lone) - 1e-3 * kTimeoutMicroseconds; },
      [&] { return 1e3 * secondsToServe(packer, full); });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: packing check|time MODEL.onnx ...");
  if (argv[1] == std::string("time")) {
    measure(argv[2]);
    return 0;
  }
  std::puts(
      "| Largest error | Across rows | NextFit | FirstFit | FirstFit, one delimiter |\n| --- | --- | --- | --- | --- "
      "|");
  return std::count_if(argv + 2, argv + argc, check) == argc - 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
