// PopRT's own runners and devices. The package checks the arrays' types, so these see only memory.
#include <algorithm>
#include <deque>

#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "poprt/python/arrays.hpp"
#include "poprt/python/gil.hpp"
#include "poprt/runtime/lightrunner.hpp"
#include "poprt/runtime/runner_factory.hpp"

namespace poprt::python {
namespace {

struct PendingRequest {
  bool isDone() const {
    return std::ranges::all_of(futures, [](const auto& entry) {
      return entry.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
  }

  void wait() const {
    constexpr std::chrono::milliseconds kPatience{20};
    WithoutGil released;
    for (const auto& [name, future] : futures) {
      while (future.wait_for(kPatience) == std::future_status::timeout) {
        if (released.isInterrupted()) released.rethrowInterruption();
      }
      future.get();
    }
  }

  runtime::OutputFutureMemoryView futures;
  Owners arrays;
};

class Runner {
 public:
  explicit Runner(const auto& make) : runner_((WithoutGil(), make())) {}

  std::shared_ptr<PendingRequest> executeAsync(const nb::dict& inputs, const nb::dict& outputs) {
    while (!pending_.empty() && pending_.front()->isDone()) pending_.pop_front();
    const auto request = std::make_shared<PendingRequest>();
    runtime::InputMemoryView inputViews;
    runtime::OutputMemoryView outputViews;
    for (const auto [name, array] : inputs)
      inputViews[textOf(name)] = memoryOf(request->arrays.emplace_back(nb::borrow(array)));
    for (const auto [name, array] : outputs)
      outputViews[textOf(name)] = memoryOf(request->arrays.emplace_back(nb::borrow(array)));
    request->futures = (WithoutGil(), runner_->executeAsync(inputViews, outputViews));
    return pending_.emplace_back(request);
  }

  runtime::BaseRunner& base() const { return *runner_; }
  runtime::LightRunner& light() const { return dynamic_cast<runtime::LightRunner&>(*runner_); }

 private:
  // The arrays of a request outlive a future that is dropped. The runner ends first, and finishes its requests then.
  std::deque<std::shared_ptr<PendingRequest>> pending_;
  std::unique_ptr<runtime::BaseRunner> runner_;
};

/// Reads the attributes of a configuration into fields.
class ConfigReader {
 public:
  explicit ConfigReader(nb::handle config) : config_(config) {}

  void operator()(const char* name, auto& field) const {
    if (!nb::try_cast(config_.attr(name), field))
      throw nb::type_error(
          (std::string(name) + " cannot be " + nb::repr(nb::object(config_.attr(name))).c_str()).c_str());
  }
  void operator()(const char* name, std::chrono::nanoseconds& field) const {
    int64_t count = 0;
    (*this)(name, count);
    field = std::chrono::nanoseconds(count);
  }

  template <typename Config>
  Config common() const {
    Config config;
    (*this)("replica_to_device", config.replicaIdToDevice);
    (*this)("check_package_hash", config.checkPackageHash);
    (*this)("auto_reset", config.autoReset);
    (*this)("num_threads", config.numThreads);
    return config;
  }

 private:
  nb::handle config_;
};

runtime::RuntimeConfig runtimeConfigOf(const ConfigReader& read) {
  auto config = read.common<runtime::RuntimeConfig>();
  read("timeout_ns", config.timeoutNS);
  read("batching_dim", config.batchingDim);
  read("validate_io_params", config.validateIOParams);
  read("ring_buffer_size_multiplier", config.ringBufferSizeMultiplier);
  return config;
}

runtime::PackRunnerConfig packConfigOf(const ConfigReader& read) {
  auto config = read.common<runtime::PackRunnerConfig>();
  read("timeout_microseconds", config.timeoutInMicroSeconds);
  read("max_valid_num", config.maxValidNum);
  read("dynamic_input_name", config.dynamicInputName);
  read("unpack_info_name", config.unpackInfoInputName);
  read("mask_name", config.maskName);
  read("dynamic_group", config.dynamicGroup);
  read("algorithm", config.algo);
  read("single_row", config.disableDataAcrossRows);
  read("removes_padding", config.enablePaddingRemove);
  read("delimiter_num", config.delimiterNum);
  return config;
}

runtime::LightRunnerConfig lightConfigOf(const ConfigReader& read) {
  auto config = read.common<runtime::LightRunnerConfig>();
  read("validate_io_params", config.validateIOParams);
  return config;
}

template <auto kConfigOf>
Runner* newRunner(Executable& executable, nb::handle given) {
  const auto config = kConfigOf(ConfigReader(given));
  const auto own = std::make_shared<Executable>(executable.getPopefModel());
  if constexpr (std::is_same_v<decltype(config), const runtime::LightRunnerConfig>) {
    return new Runner([&] { return std::make_unique<runtime::LightRunner>(own->getPopefModel(), config); });
  } else {
    return new Runner([&] { return runtime::makeRunner(own, config); });
  }
}

void bindDevices(nb::module_& module) {
  using runtime::DeviceManager;
  nb::class_<runtime::Device>(module, "Device",
                              "One or more simulated IPUs. They return to the pool with the last reference.")
      .def("ipu_version", &runtime::Device::ipuVersion);
  nb::class_<DeviceManager>(module, "DeviceManager", "The process's pool of simulated IPUs.")
      .def(nb::init<>())
      .def(nb::init<const std::string&>(), nb::arg("ipu_version"))
      .def("ipu_hardware_version", &DeviceManager::ipuHardwareVersion, "'ipu21' or 'ipu2'.")
      .def("get_num_devices", &DeviceManager::getNumDevices, "The IPUs in the pool, free or not.")
      .def("get_device", nb::overload_cast<int64_t>(&DeviceManager::getDevice), nb::arg("num_ipus"),
           nb::call_guard<WithoutGil>(), "Attaches free IPUs, or raises.")
      .def("get_specific_device", &DeviceManager::getSpecificDevice, nb::arg("device_id"),
           "Attaches that IPU, or raises.");
}

}  // namespace

void bindRunners(nb::module_& module) {
  using runtime::DataDesc;
  bindDevices(module);
  nb::enum_<runtime::PackAlgorithm>(module, "PackAlgorithm", "Where a request goes in single-row mode.")
      .value("next_fit", runtime::PackAlgorithm::NextFit)
      .value("first_fit", runtime::PackAlgorithm::FirstFit);
  nb::class_<DataDesc>(module, "DataDesc", "An input or an output of one batch.")
      .def_prop_ro("name", [](const DataDesc& desc) { return toPython(desc.name); })
      .def_ro("shape", &DataDesc::shape)
      .def_ro("size_in_bytes", &DataDesc::sizeInBytes)
      .def_ro("popef_contains_tensor_data", &DataDesc::popefContainsTensorData)
      .def("numpy_data_type", [](const DataDesc& desc) { return numPyTypeOf(desc.dataType); });
  nb::class_<PendingRequest>(module, "PendingRequest").def("wait", &PendingRequest::wait);
  nb::class_<Runner>(module, "Runner")
      .def_static("for_batches", newRunner<runtimeConfigOf>)
      .def_static("for_packs", newRunner<packConfigOf>)
      .def_static("light", newRunner<lightConfigOf>)
      .def("execute_async", &Runner::executeAsync)
      .def("inputs", [](const Runner& runner) { return runner.base().getExecuteInputs(); })
      .def("outputs", [](const Runner& runner) { return runner.base().getExecuteOutputs(); })
      .def("inputs_and_weights", [](const Runner& runner) { return runner.light().getModelInputs(); })
      .def("set_input_anchor", [](Runner& runner, nb::handle name,
                                  nb::handle array) { runner.light().setInputAnchor(textOf(name), memoryOf(array)); })
      .def(
          "update_weights", [](Runner& runner) { runner.light().updateWeights(); }, nb::call_guard<WithoutGil>())
      .def(
          "stop", [](Runner& runner) { runner.light().stop(); }, nb::call_guard<WithoutGil>())
      .def("reload", [](Runner& runner) { runner.light().reload(); }, nb::call_guard<WithoutGil>());
}

}  // namespace poprt::python
