// The parts of scaling.py that need the library:
//
//   scaling blobs MODEL COUNT    prints the milliseconds to append, save and read that many, and the peak bytes
//   scaling cache BERT FOLDER    compares a hit in the engine cache with ONNX Runtime's session creation
#include <onnxruntime_cxx_api.h>

#include <fstream>
#include <iostream>
#include <sstream>

#include "poprt/compiler/compiler.hpp"
#include "turns.hpp"

namespace {

using poprt::compiler::Compiler;

/// getrusage would count the parent's memory too.
int64_t peakBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  int64_t kilobytes = 0;
  status >> kilobytes;
  return 1024 * kilobytes;
}

void appendBlobs(const std::string& model, std::size_t count) {
  const auto executable = Compiler::compile(model, {});
  const double seconds = secondsFor([&] {
    for (std::size_t index = 0; index < count; ++index)
      executable->appendOpaqueBlobs(std::pair(std::to_string(index), std::string(1024, 'x')));
    const auto archive = std::make_shared<std::stringstream>();
    executable->save(*archive);
    if (poprt::Executable(archive).getOpaqueBlobs().size() != count) throw std::logic_error("blobs were lost");
  });
  std::cout << 1000 * seconds << ' ' << peakBytes() << '\n';
}

void hitCache(const std::string& model, const std::string& folder) {
  poprt::compiler::CompilerOptions options;
  options.dimensions = {{"batch_size", 1}, {"sequence_length", 128}};
  options.enableEngineCaching = true;
  options.cachePath = folder;
  const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions peerOptions;
  peerOptions.SetIntraOpNumThreads(2);
  // What is made is kept, so that its destruction is not timed.
  const auto millisecondsToMake = [](const auto& make) {
    return [make] {
      decltype(make()) kept;
      return 1000 * secondsFor([&] { kept = make(); });
    };
  };
  std::cout << "| Wall-clock medians | First | Second | Ratio |\n| --- | --- | --- | --- |\n";
  compareInTurns("BERT-base, ms: a cache hit / ONNX Runtime's session", 9,
                 millisecondsToMake([&] { return Compiler::compile(model, {}, options); }), millisecondsToMake([&] {
                   return std::make_unique<Ort::Session>(environment, model.c_str(), peerOptions);
                 }));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("run this through benchmarks/run scaling");
  if (std::string(argv[1]) == "blobs") {
    appendBlobs(argv[2], std::stoul(argv[3]));
  } else {
    hitCache(argv[2], argv[3]);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
