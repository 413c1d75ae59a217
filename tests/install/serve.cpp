// Serves the digit classifier with the runtime library alone, and catches its errors by type.
#include <array>
#include <cmath>
#include <numeric>

#include "poprt/logging.hpp"
#include "poprt/runtime/model_runner.hpp"

namespace {

template <typename Exception, typename Action>
bool throws(const Action& action) {
  try {
    action();
  } catch (const Exception&) {
    return true;
  }
  return false;
}

bool serves(const char* archive) {
  poprt::runtime::ModelRunner runner(archive);
  poprt::runtime::TensorMemory image(runner.getExecuteInputs().at(0).sizeInBytes);
  std::array<float, 10> probabilities{};
  poprt::runtime::InputMemoryView inputs{{"image", image.getConstView()}};
  poprt::runtime::OutputMemoryView outputs{{"probabilities", {probabilities.data(), sizeof(probabilities)}}};
  runner.executeAsync(inputs, outputs).at("probabilities").get();
  const float total = std::accumulate(probabilities.begin(), probabilities.end(), 0.0F);
  poprt::logging::info("the probabilities sum to {}", total);

  runner.getDevices().at(0)->injectFault(poprt::ApplicationRuntimeError("injected"));
  return std::abs(total - 1) < 1e-5F && throws<poprt::DeviceError>([&] { runner.execute(inputs, outputs); }) &&
         throws<poprt::Error>([&] { runner.execute({}, outputs); }) &&
         throws<popef::Error>([] { poprt::Executable("missing.popef"); });
}

}  // namespace

int main(int argc, char** argv) { return argc == 2 && serves(argv[1]) ? 0 : 1; }
