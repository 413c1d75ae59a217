// Puts two models on one device: here the classifier in fp32 and in fp16. The names in a request pick the model.
#include "digits/samples.hpp"
#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_fusion_runner.hpp"

namespace {

void classifyDigits(const std::string& folder) {
  const std::string model = folder + "/model.onnx";
  poprt::compiler::CompilerOptions options;
  options.batchSize = 1;
  poprt::runtime::ModelFusionRunner runner(
      poprt::compiler::Compiler::compileFused({{model}, {model, {}, "fp16"}}, options));

  for (Sample& sample : readSamples(folder)) {
    const std::string prefix = sample.label % 2 == 0 ? "graph0/" : "graph1/";
    runner.execute({{prefix + "image", {sample.image.data(), sizeof(sample.image)}}},
                   {{prefix + "probabilities", {sample.probabilities.data(), sizeof(sample.probabilities)}}});
    sample.print();
  }
}

}  // namespace

int main(int argc, char** argv) { return runExample(argc, argv, classifyDigits); }
