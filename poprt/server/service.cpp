#include "poprt/server/service.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <openssl/crypto.h>

#include "poprt/server/metrics.hpp"
#include "runtime/base/parallel.hpp"

namespace poprt::server {
namespace {

ModelStatistics::Reason reasonOf(const Refusal& refusal, bool hasRun) {
  if (refusal.status() == Status::kOverloaded || refusal.status() == Status::kDeadline)
    return ModelStatistics::kRejected;
  if (refusal.status() == Status::kCancelled) return ModelStatistics::kCancelled;
  return hasRun ? ModelStatistics::kBackend : ModelStatistics::kOther;
}

runtime::InputTensors viewsOf(const runtime::OutputTensors& tensors) { return {tensors.begin(), tensors.end()}; }

}  // namespace

struct Service::Call {
  Exchange exchange;
  std::shared_ptr<Model> model;
  std::shared_ptr<void> placeInQueue;
  InferRequest request;
  ModelInterface::Accepted accepted;
};

Service::Service(Settings settings)
    : settings_(std::move(settings)),
      budget_(settings_.maxMemoryBytes),
      repository_(settings_.sources, settings_.loading),
      workers_(std::max(2, base::threadCount())) {}

void Service::start() {
  repository_.start(settings_.keepsGoing);
  hasStarted_ = true;
}

void Service::poll() {
  sequences_.collect();
  repository_.poll();
}

void Service::authenticate(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string& token = settings_.token;
  if (token.empty()) return;
  const std::string_view given = absl::StartsWithIgnoreCase(authorization, kScheme)
                                     ? absl::StripAsciiWhitespace(authorization.substr(kScheme.size()))
                                     : "";
  if (given.size() != token.size() || CRYPTO_memcmp(given.data(), token.data(), token.size()) != 0)
    refuse(Status::kUnauthenticated, "send the header 'Authorization: Bearer' with this server's token");
}

std::shared_ptr<Model> Service::find(const std::string& name, const std::string& version) const {
  if (!hasStarted_) refuse(Status::kUnavailable, "the server is still loading its models");
  return repository_.find(name, version);
}

std::vector<std::shared_ptr<Model>> Service::versionsOf(const inference::ModelRequest& request) const {
  const std::shared_ptr<Model> model = find(request.name(), request.version());
  return request.version().empty() ? repository_.list(model->name()) : std::vector{model};
}

void Service::infer(Exchange exchange) {
  const auto call = std::make_shared<Call>(std::move(exchange));
  try {
    submit(call);
  } catch (...) {
    answer(*call, {std::current_exception()});
  }
}

void Service::submit(const std::shared_ptr<Call>& call) {
  InferRequest& request = call->request;
  std::shared_ptr<Model>& model = call->model;
  model = find(call->exchange.model, call->exchange.version);
  request.cancellation = call->exchange.cancellation;
  std::exchange(call->exchange.read, {})(request);

  std::shared_ptr<Sequence> sequence;
  if (model->keepsState()) {
    if (settings_.isReplica)
      fail("model '{}' keeps state, but a sequence's requests would go to several replicas", model->name());
    if (request.sequenceId.empty())
      fail("model '{}' keeps state, so a request needs the parameter sequence_id", model->name());
    // Even if this start fails, what follows it must not go on from an earlier sequence's state.
    if (request.startsSequence) sequences_.end(model->name(), request.sequenceId);
    if (!request.startsSequence) sequence = sequences_.find(model->name(), request.sequenceId);
    if (sequence && !call->exchange.version.empty() && sequence->model()->version() != model->version())
      fail("sequence {} has started on version {}", request.sequenceId, sequence->model()->version());
    if (sequence) model = sequence->model();
  }
  call->placeInQueue = model->admit(request);
  call->accepted = model->interface().accept(request);
  request.inputs.clear();

  const auto done = [this, call](runtime::Completion completion) {
    workers_.post([call, completion = std::move(completion)] { answer(*call, completion); });
  };
  if (!model->keepsState()) return model->submit(viewsOf(call->accepted.inputs), done, model->optionsFor(request));
  if (!sequence) sequence = sequences_.start(model, request.sequenceId, viewsOf(call->accepted.initialState));
  const auto collect = [this, done, name = model->name(), id = request.sequenceId](runtime::Completion completion) {
    sequences_.collect(name, id);
    done(std::move(completion));
  };
  sequence->submit(request, viewsOf(call->accepted.inputs), collect, model->optionsFor(request));
}

void Service::answer(Call& call, const runtime::Completion& completion) {
  std::optional<Refusal> refusal;
  try {
    if (completion.failure) std::rethrow_exception(completion.failure);
    const std::vector<NamedTensor> outputs = call.model->interface().present(call.request, completion.outputs);
    std::size_t bytes = 0;
    for (const NamedTensor& output : outputs) bytes += bytesIn(output.tensor);
    // A sequence's state has moved on, so its answer must not be lost.
    if (call.exchange.memory != nullptr && !call.model->keepsState()) call.exchange.memory->claim(bytes);
    call.exchange.write({call.model->name(), call.model->version(), call.request.id, outputs});
  } catch (...) {
    refusal = Refusal::of(std::current_exception());
  }
  const runtime::RequestTracepoint& times = completion.times;
  const Clock::time_point now = Clock::now();
  const Clock::duration whole = now - call.request.arrival;
  const auto count = [&](ModelStatistics& statistics) {
    statistics.lastRequest = std::chrono::system_clock::now();
    if (refusal) {
      ++statistics.failures.at(reasonOf(*refusal, times.finished != Clock::time_point()));
      statistics.failing += whole;
      return;
    }
    const auto& bounds = ModelStatistics::kLatencyBounds;
    ++statistics.latencies.at(std::ranges::lower_bound(bounds, std::chrono::duration<double>(whole).count()) -
                              bounds.begin());
    ++statistics.successes;
    statistics.rows += call.accepted.rows;
    statistics.succeeding += whole;
    statistics.reading += times.submitted - call.request.arrival;
    statistics.waiting += times.started - times.submitted;
    statistics.computing += times.finished - times.started;
    statistics.writing += now - times.finished;
  };
  // A client that has its answer finds it in the statistics, and its place free.
  if (call.model) call.model->record(count);
  call.placeInQueue.reset();
  call.accepted = {};
  std::exchange(call.exchange, {}).done(refusal);
}

void Service::changeModel(const inference::RepositoryModelRequest& request, bool loads, Done done) {
  if (!settings_.allowsLoading)
    return done(Refusal(Status::kForbidden, "start the server with --allow_load to load and unload by request"));
  if (loads && !request.parameters().empty())
    return done(
        Refusal(Status::kInvalid,
                "a model and its configuration come only from the server's own folders, and not from parameters"));
  loader_.post([this, name = request.model_name(), loads, done = std::move(done)] {
    std::optional<Refusal> refusal;
    try {
      loads ? repository_.load(name) : repository_.unload(name);
      if (!loads) sequences_.endAllOf(name);
    } catch (...) {
      refusal = Refusal::of(std::current_exception());
    }
    done(refusal);
  });
}

bool Service::isReady(const inference::ModelRequest& request) const try {
  return find(request.name(), request.version()) && isReady();
} catch (const Refusal&) {
  return false;
}

inference::ServerMetadataResponse Service::metadata() {
  inference::ServerMetadataResponse metadata;
  metadata.set_name("poprt");
  metadata.set_version(POPRT_VERSION);
  for (const char* extension :
       {"binary_tensor_data", "model_configuration", "model_repository", "schedule_policy", "sequence", "statistics"})
    metadata.add_extensions(extension);
  return metadata;
}

inference::ModelMetadataResponse Service::metadata(const inference::ModelRequest& request) const {
  const std::shared_ptr<Model> model = find(request.name(), request.version());
  inference::ModelMetadataResponse metadata;
  metadata.set_name(model->name());
  metadata.set_platform("onnx_onnxv1");
  for (const std::shared_ptr<Model>& each : versionsOf(request)) metadata.add_versions(each->version());
  model->interface().describe(metadata);
  return metadata;
}

inference::ModelConfig Service::config(const inference::ModelRequest& request) const {
  return find(request.name(), request.version())->interface().config();
}

inference::ModelStatisticsResponse Service::statistics(const inference::ModelRequest& request) const {
  const auto models = request.name().empty() ? repository_.list() : versionsOf(request);
  inference::ModelStatisticsResponse response;
  for (const std::shared_ptr<Model>& model : models) *response.add_model_stats() = toMessage(*model);
  return response;
}

std::string Service::metrics() const { return toPrometheusText(repository_.list(), repository_.index(false)); }

}  // namespace poprt::server
