#include "poprt/server/models/model.hpp"

#include <algorithm>

#include "poprt/compiler/compiler.hpp"
#include "poprt/logging.hpp"
#include "poprt/runtime/detail/row_independence.hpp"
#include "poprt/runtime/detail/signature.hpp"
#include "poprt/server/models/catalog.hpp"
#include "poprt/server/protocol/refusal.hpp"
#include "runtime/base/parallel.hpp"

namespace poprt::server {
namespace {

using inference::ModelConfig;
using runtime::DataDesc;

constexpr int kCoresOfReplica = 4;
constexpr uint64_t kDefaultLevels = 8;
constexpr uint64_t kMostLevels = 1024;

std::shared_ptr<Executable> openOrCompile(const std::filesystem::path& file, const ModelConfig& config,
                                          const LoadSettings& settings) {
  if (isArchive(file)) return std::make_shared<Executable>(file.string());
  compiler::CompilerOptions options;
  options.ipuVersion = "cpu";
  options.showCompilationProgressBar = false;
  options.compilationProgressLogger = [](int /*done*/, int /*total*/) {};  // Or it would fill the log.
  options.enableEngineCaching = !settings.cacheFolder.empty();
  options.cachePath = settings.cacheFolder;
  // The configuration can tell a rank that the model leaves open.
  for (const popef::ValueInfo& input :
       config.input().empty() ? std::vector<popef::ValueInfo>() : compiler::Compiler::describe(file).inputs) {
    const auto setting = std::ranges::find(config.input(), input.name, &ModelConfig::Input::name);
    if (input.shape || setting == config.input().end()) continue;
    const int axes = setting->has_reshape() ? setting->reshape().shape_size() : setting->dims_size();
    options.inputShapes[input.name] = Shape(axes + (config.max_batch_size() > 0 ? 1 : 0), -1);
  }
  return compiler::Compiler::compile(file, {}, options);
}

/// Whether a model of fixed shapes has a first axis along which requests can share its batches.
bool hasSeparateRows(const std::shared_ptr<popef::Model>& archive, const runtime::detail::Signature& signature) {
  const auto& [inputs, outputs] = signature.all();
  const auto rowsOf = [](const DataDesc& desc) { return desc.shape.empty() ? 0 : desc.shape.front(); };
  const auto differs = [&](const DataDesc& desc) { return rowsOf(desc) != rowsOf(inputs.front()); };
  return !signature.isOpen() && !inputs.empty() && rowsOf(inputs.front()) > 1 &&
         std::ranges::none_of(inputs, differs) && std::ranges::none_of(outputs, differs) &&
         !runtime::detail::findWhereRowsMayMix(device::link(archive), 0, 0);
}

/// The model's own declarations may be stale, or wider than what it was compiled for.
void takeShapesFrom(const std::vector<DataDesc>& compiled, bool hasOpenRows, std::vector<popef::ValueInfo>& values) {
  for (popef::ValueInfo& value : values) {
    const auto desc =
        std::ranges::find(compiled, value.hasParts() ? value.part("elements") : value.name, &DataDesc::name);
    if (desc == compiled.end()) continue;
    value.shape = desc->shape;
    if (hasOpenRows) value.shape->front() = -1;
  }
}

/// An axis of a packed model is open if it differs between two lengths.
std::vector<popef::ValueInfo> valuesOf(const std::vector<DataDesc>& shortest, const std::vector<DataDesc>& longest) {
  std::vector<popef::ValueInfo> values;
  for (const DataDesc& desc : shortest) {
    Shape shape = desc.shape;
    std::ranges::transform(shape, longest[values.size()].shape, shape.begin(),
                           [](int64_t a, int64_t b) { return a == b ? a : -1; });
    values.push_back({.name = desc.name, .dataType = desc.dataType, .shape = shape});
  }
  return values;
}

/// Also describes what requests to it look like.
std::variant<runtime::ModelRunner, runtime::PackRunner> startRunner(const std::shared_ptr<Executable>& executable,
                                                                    const ModelConfig& config, int64_t maxQueue,
                                                                    popef::ModelDescription& description) {
  const std::shared_ptr<popef::Model> archive = executable->getPopefModel();
  const runtime::detail::Signature signature(archive->metadata, true);
  const auto delay =
      static_cast<int>(std::min<uint64_t>(config.dynamic_batching().max_queue_delay_microseconds(), INT32_MAX));
  if (signature.isFused()) fail("it holds fused models; serve each from a file of its own");
  if (archive->metadata.pack()) {
    if (config.has_sequence_batching()) fail("a packed archive cannot keep state");
    runtime::PackRunnerConfig settings(delay);
    settings.maxQueuedPacks = maxQueue;
    runtime::PackRunner runner(executable, settings);
    description.inputs = valuesOf(runner.getRequestInputs(1), runner.getRequestInputs(runner.getMaxLength()));
    description.outputs = valuesOf(runner.getRequestOutputs(1), runner.getRequestOutputs(runner.getMaxLength()));
    return runner;
  }

  runtime::RuntimeConfig settings;
  settings.ringBufferSizeMultiplier = maxQueue;
  settings.timeoutNS = std::max<std::chrono::nanoseconds>(std::chrono::microseconds(delay),
                                                          std::chrono::nanoseconds(1));  // 0 is for ever.
  settings.maxBatchRows = config.has_max_batch_size() ? std::max(1, config.max_batch_size()) : 0;
  const bool forbidsBatching =
      (config.has_max_batch_size() && config.max_batch_size() == 0) || config.has_sequence_batching();
  const bool sharesRows = !forbidsBatching && hasSeparateRows(archive, signature);
  if (sharesRows) settings.batchingDim = 0;
  // A batch of fixed shapes is dear even if it is nearly empty, so there the requests should wait and fill it.
  const int ordinary =
      sharesRows ? 1 : std::min(base::threadCount(), std::max(2, base::threadCount() / kCoresOfReplica));
  settings.reserveReplicaForPriority = !config.has_sequence_batching();
  settings.numReplicas = ordinary + (settings.reserveReplicaForPriority ? 1 : 0);
  if (delay > 0 && !sharesRows)
    logging::warn(
        "model '{}': max_queue_delay_microseconds is ignored, since this model has no padding for waiting to save",
        config.name());
  description = signature.description();
  takeShapesFrom(signature.all().inputs, sharesRows, description.inputs);
  takeShapesFrom(signature.all().outputs, sharesRows, description.outputs);
  return runtime::ModelRunner(executable, settings);
}

ModelConfig withDefaults(ModelConfig config) {
  config.set_platform("onnxruntime_onnx");
  config.set_backend("poprt");
  if (!config.has_version_policy()) config.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  if (config.has_sequence_batching()) return config;
  ModelConfig::DynamicBatching& batching = *config.mutable_dynamic_batching();
  if (batching.priority_levels() == 0) {
    batching.set_priority_levels(kDefaultLevels);
    batching.set_default_priority_level(2);
  }
  return config;
}

int64_t maxQueueOf(const ModelConfig& config, const LoadSettings& settings) {
  const int64_t configured = config.dynamic_batching().default_queue_policy().max_queue_size();
  return configured > 0 ? configured : settings.maxQueue;
}

}  // namespace

Model::Model(const std::filesystem::path& file, int64_t version, const ModelConfig& config,
             const LoadSettings& settings)
    : version_(std::to_string(version)),
      maxQueue_(maxQueueOf(config, settings)),
      runner_(startRunner(openOrCompile(file, config, settings), config, maxQueue_, description_)),
      interface_(description_, withDefaults(config)) {
  // Two threads or more let the requests of several sequences meet in a batch.
  if (config.has_sequence_batching()) streamWorkers_.emplace(2 * base::threadCount());
  statistics_.loading = Clock::now() - loadingStarted_;
}

uint64_t Model::levelOf(const InferRequest& request) const {
  const ModelConfig::DynamicBatching& batching = interface_.config().dynamic_batching();
  const uint64_t lowest = std::clamp<uint64_t>(batching.priority_levels(), 1, kMostLevels);
  const uint64_t asked = request.priority > 0 ? request.priority : batching.default_priority_level();
  return asked == 0 ? lowest : std::min(asked, lowest);
}

std::shared_ptr<void> Model::admit(const InferRequest& request) {
  const uint64_t level = levelOf(request);
  {
    const std::scoped_lock lock(mutex_);
    if (admitted_[level] >= maxQueue_)
      refuse(Status::kOverloaded, "model '{}' already has {} requests of this priority", name(), maxQueue_);
    ++admitted_[level];
  }
  return {nullptr, [this, level](void*) {
            const std::scoped_lock lock(mutex_);
            --admitted_[level];
          }};
}

runtime::RunOptions Model::optionsFor(InferRequest& request) const {
  if (!request.deadline)
    request.limitTimeTo(interface_.config().dynamic_batching().default_queue_policy().default_timeout_microseconds());
  return {.deadline = request.deadline,
          .cancellation = request.cancellation,
          .priority = static_cast<int>(levelOf({})) - static_cast<int>(levelOf(request))};
}

void Model::submit(const runtime::InputTensors& inputs, runtime::CompletionHandler done,
                   const runtime::RunOptions& options) {
  std::visit([&](auto& runner) { runner.submit(inputs, std::move(done), options); }, runner_);
}

runtime::Stream Model::openStream(const runtime::InputTensors& initial) {
  return std::get<runtime::ModelRunner>(runner_).openStream(interface_.stateTies(), initial);
}

ModelStatistics Model::statistics() const {
  const uint64_t batches = std::visit([](const auto& runner) { return runner.getStatistics().batches; }, runner_);
  const std::scoped_lock lock(mutex_);
  ModelStatistics statistics = statistics_;
  statistics.batches = batches;
  for (const auto& [level, count] : admitted_) statistics.pending += count;
  return statistics;
}

void Model::record(const std::function<void(ModelStatistics&)>& update) {
  const std::scoped_lock lock(mutex_);
  update(statistics_);
}

}  // namespace poprt::server
