#include "poprt/runtime/detail/isolation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "poprt/logging.hpp"
#include "runtime/device/simulated_device.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::runtime::detail {
namespace {

using Buffers = std::vector<std::vector<std::byte>>;

class Trials {
 public:
  Trials(const std::shared_ptr<const popef::Model>& model, const PackBatcher& batcher)
      : device_(device::makeSimulatedDevice("", model->metadata.numIpus())),
        batcher_(batcher),
        layout_(batcher.layout()),
        length_(std::clamp<int64_t>(layout_.rowLength / 3 - layout_.config.delimiterNum, 1,
                                    std::min<int64_t>(layout_.maxLength, 4))) {
    device_->load(model);
  }

  /// The outputs of as many of these requests as fit one pack. Each seed makes one, of whole numbers up to `largest`.
  std::vector<Buffers> run(std::initializer_list<int> seeds, int largest) {
    Buffers inputs;
    std::vector<Buffers> outputs;
    Batch batch;
    for (const int seed : seeds) {
      Buffers own;
      const auto ticket = std::make_shared<Ticket>(Ticket{makeRequest(seed, largest, inputs, own)});
      if (batcher_.place(batch, {ticket, 0, length_}) > 0) outputs.push_back(std::move(own));
    }
    std::vector<std::byte> staging(batcher_.stagingBytes());
    model_runtime::Batch run;
    batcher_.gather(batch, Padding::kFiller, staging.data(), run);
    device_->run(run);
    batcher_.scatter(batch, run);
    return outputs;
  }

  /// The first output in which two results differ by more than rounding.
  std::optional<std::string> difference(const Buffers& a, const Buffers& b) const {
    for (std::size_t output = 0; output < a.size(); ++output) {
      const DataDesc& desc = layout_.outputs[output].stored;
      if (a[output] != b[output] && !areClose(desc.dataType, a[output], b[output])) return desc.name;
    }
    return std::nullopt;
  }

 private:
  Request makeRequest(int seed, int largest, Buffers& inputs, Buffers& outputs) const {
    std::minstd_rand random(seed);
    InputMemoryView inputViews;
    OutputMemoryView outputViews;
    for (const PackedTensor& tensor : layout_.inputs) {
      if (!tensor.comesFromRequests()) continue;
      const DataDesc desc = tensor.ofRequest(length_);
      std::vector<int64_t> numbers(popef::TensorInfo(desc.dataType, desc.shape).numElements(), 1);
      const bool isFlag = desc.dataType == popef::DataType::BOOL;
      if (desc.name != layout_.config.maskName)
        std::ranges::generate(numbers, [&] { return random() / 7 % (isFlag ? 2 : largest + 1); });
      std::vector<std::byte>& bytes = inputs.emplace_back(desc.sizeInBytes);
      storeNumbers(numbers, desc.dataType, bytes.data());
      inputViews[desc.name] = {bytes.data(), bytes.size()};
    }
    for (const PackedTensor& tensor : layout_.outputs) {
      std::vector<std::byte>& bytes = outputs.emplace_back(tensor.ofRequest(length_).sizeInBytes);
      outputViews[tensor.stored.name] = {bytes.data(), bytes.size()};
    }
    return batcher_.accept(inputViews, outputViews);
  }

  static bool areClose(popef::DataType type, const std::vector<std::byte>& a, const std::vector<std::byte>& b) {
    return program::isFloat(type) && program::withStoredType(type, [&]<typename T>() {
             for (std::size_t offset = 0; offset < a.size(); offset += sizeof(T)) {
               std::array<T, 2> pair{};
               std::memcpy(pair.data(), &a[offset], sizeof(T));
               std::memcpy(&pair[1], &b[offset], sizeof(T));
               const auto x = static_cast<double>(pair[0]);
               const bool close =
                   std::abs(x - static_cast<double>(pair[1])) <= (sizeof(T) == 2 ? 1e-2 : 1e-4) * (1 + std::abs(x));
               if (!close) return false;
             }
             return true;
           });
  }

  std::unique_ptr<model_runtime::Device> device_;
  const PackBatcher& batcher_;
  const PackLayout& layout_;
  int64_t length_;
};

/// Returns the output that depends on a neighbour, if one does.
std::optional<std::string> findLeak(Trials& trials, int largest) {
  const std::vector<Buffers> base = trials.run({1, 2, 3}, largest);
  if (base.size() < 2) return std::nullopt;
  if (auto output = trials.difference(base[0], trials.run({1, 4, 5}, largest)[0])) return output;
  if (auto output = trials.difference(base[1], trials.run({6, 2, 3}, largest)[1])) return output;
  if (const auto output = trials.difference(base[0], trials.run({2, 1, 3}, largest)[1])) {
    logging::warn("output '{}' of a request depends on its place in the pack; does the model take position_ids?",
                  *output);
  }
  return std::nullopt;
}

}  // namespace

void checkIsolation(const std::shared_ptr<const popef::Model>& model, const PackBatcher& batcher) {
  Trials trials(model, batcher);
  std::optional<std::string> leak;
  for (const int largest : {7, 1}) {  // Some inputs, such as token types, take only 0 and 1.
    try {
      leak = findLeak(trials, largest);
      break;
    } catch (const Error& error) {
      if (largest == 1) logging::warn("cannot check that the model keeps requests apart: {}", error.what());
    }
  }
  if (leak) {
    fail(
        "output '{}' of a request depends on its neighbour in the pack; compile the original model with --pack "
        "(CompilerOptions::pack), or mend its preparation",
        *leak);
  }
}

}  // namespace poprt::runtime::detail
