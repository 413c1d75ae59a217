// What open axes cost, in one process. open_shapes.py builds this, and reads one number from each line that it prints.
#include <onnxruntime_cxx_api.h>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"
#include "turns.hpp"

namespace {

using namespace poprt::runtime;  // NOLINT(google-build-using-namespace)
using poprt::compiler::Compiler;
using Shape = std::vector<int64_t>;

constexpr int kThreads = 2;

/// Zeros of one shape for each of a model's inputs.
struct Request {
  Request(const ModelRunner& runner, const Shape& shape) {
    for (const InputDesc& desc : runner.getExecuteInputs()) {
      const popef::TensorInfo info(desc.dataType, shape);
      inputs[desc.name] = {info, memory.emplace_back(info.sizeInBytes()).getView()};
    }
  }

  double secondsOn(ModelRunner& runner) const {
    return secondsFor([&] { runner.run(inputs); });
  }

  std::vector<TensorMemory> memory;
  InputTensors inputs;
};

double medianOf(int count, const std::function<double(int)>& measure) {
  std::vector<double> values(count);
  for (int index = 0; index < count; ++index) values[index] = measure(index);
  return median(values);
}

double overFixedArchive(const std::string& model, ModelRunner& open, const Shape& shape, int pairs) {
  poprt::compiler::CompilerOptions options;
  options.ipuVersion = "cpu";
  for (const InputDesc& desc : open.getExecuteInputs()) options.inputShapes[desc.name] = shape;
  ModelRunner fixed(Compiler::compile(model, {}, options));
  const Request request(open, shape);
  // The first request of a turn brings the weights back into the cache.
  const auto turn = [&](ModelRunner& runner) { return request.secondsOn(runner), request.secondsOn(runner); };
  return medianOf(pairs, [&](int) { return turn(open) / turn(fixed); });
}

/// Sends each of some sizes of the last axis twice, to a runner that has served only other sizes.
double newOverSeen(const std::shared_ptr<poprt::Executable>& archive, const Shape& shape, int64_t step, int pairs) {
  constexpr int kSizes = 16;
  std::unique_ptr<ModelRunner> runner;
  const auto requestAt = [&](int offset) {
    Shape own = shape;
    own.back() += step * offset;
    return Request(*runner, own);
  };
  return medianOf(pairs, [&](int index) {
    if (index % kSizes == 0) {
      runner = std::make_unique<ModelRunner>(archive);
      for (const int offset : {kSizes, -kSizes}) requestAt(offset).secondsOn(*runner);
    }
    const Request request = requestAt(index % kSizes - kSizes / 2);
    const double first = request.secondsOn(*runner);
    return first / request.secondsOn(*runner);
  });
}

double secondsToPeersFirstAnswer(const Ort::Env& environment, const std::string& model, const Request& request) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(kThreads);
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  std::vector<const char*> names;
  std::vector<Ort::Value> values;
  for (const auto& [name, tensor] : request.inputs) {
    names.push_back(name.c_str());
    values.push_back(Ort::Value::CreateTensor(
        memory, const_cast<void*>(tensor.memory.data), tensor.memory.dataSizeBytes, tensor.info.shape().data(),
        tensor.info.shape().size(), static_cast<ONNXTensorElementDataType>(tensor.info.dataType())));
  }
  Ort::Session session(nullptr);  // Both sides are destroyed after their time is taken.
  return secondsFor([&] {
    session = Ort::Session(environment, model.c_str(), options);
    const std::string output = session.GetOutputNames().front();
    const char* outputName = output.c_str();
    session.Run(Ort::RunOptions(), names.data(), values.data(), values.size(), &outputName, 1);
  });
}

double secondsToFirstAnswer(const std::string& model, const Request& request) {
  std::unique_ptr<ModelRunner> runner;
  return secondsFor([&] {
    runner = std::make_unique<ModelRunner>(Compiler::compile(model, {}));
    runner->run(request.inputs);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) throw std::runtime_error("usage: open_shapes MODEL.onnx PAIRS STEP SIZE ...");
  const std::string model = argv[1];
  const int pairs = std::stoi(argv[2]);
  const int step = std::stoi(argv[3]);  // Between the sizes that the last axis may have. 0 if it has one.
  Shape shape;
  for (int index = 4; index < argc; ++index) shape.push_back(std::stoll(argv[index]));

  const auto archive = Compiler::compile(model, {});
  ModelRunner open(archive);
  std::printf("%f\n", overFixedArchive(model, open, shape, pairs));
  std::printf("%f\n", step > 0 ? newOverSeen(archive, shape, step, pairs) : 0);
  const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  const Request request(open, shape);
  std::printf("%f\n", medianOf(7, [&](int) {
                return secondsToFirstAnswer(model, request) / secondsToPeersFirstAnswer(environment, model, request);
              }));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
