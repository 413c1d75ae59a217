#include "poprt/server/metrics.hpp"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <cmath>
#include <numeric>

namespace poprt::server {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;

/// Gathers the samples of each name, as the text format wants them.
class Families {
 public:
  void setModel(const std::string& name, const std::string& version) {
    labels_ = {{"model", name}, {"version", version}};
  }

  ClientMetric& add(const std::string& name, const char* help, MetricType type, double value = 0) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) family = families_.insert(family, {name, help, type});
    ClientMetric& metric = family->metric.emplace_back();
    metric.label = labels_;
    metric.counter.value = metric.gauge.value = value;
    return metric;
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<ClientMetric::Label> labels_;
  std::vector<prometheus::MetricFamily> families_;
};

double secondsIn(ModelStatistics::Duration time) { return std::chrono::duration<double>(time).count(); }

void addSamples(const ModelStatistics& statistics, Families& families) {
  const auto count = [&](const std::string& name, const char* help, uint64_t value) -> ClientMetric& {
    return families.add("nv_inference_" + name, help, MetricType::Counter, static_cast<double>(value));
  };
  const auto time = [&](const std::string& name, const char* help, ModelStatistics::Duration sum) {
    count(name + "_duration_us", help, sum / std::chrono::microseconds(1));
  };
  count("request_success", "Requests that succeeded", statistics.successes);
  for (std::size_t index = 0; const char* reason : {"REJECTED", "CANCELED", "BACKEND", "OTHER"})
    count("request_failure", "Requests that failed", statistics.failures.at(index++))
        .label.push_back({"reason", reason});
  count("count", "Rows of the requests that succeeded", statistics.rows);
  count("exec_count", "Batches that have run", statistics.batches);
  time("request", "Wall-clock time of the requests that succeeded", statistics.succeeding);
  time("queue", "The part of it in the queue", statistics.waiting);
  time("compute_input", "The part of it for reading the inputs", statistics.reading);
  time("compute_infer", "The part of it in the model", statistics.computing);
  time("compute_output", "The part of it for writing the outputs", statistics.writing);
  families.add("nv_inference_pending_request_count", "Requests that are waiting or running", MetricType::Gauge,
               static_cast<double>(statistics.pending));
  families.add("nv_model_load_duration_secs", "Wall-clock time of loading", MetricType::Gauge,
               secondsIn(statistics.loading));

  auto& histogram = families
                        .add("poprt_request_duration_seconds", "Wall-clock time of the requests that succeeded",
                             MetricType::Histogram)
                        .histogram;
  histogram.sample_sum = secondsIn(statistics.succeeding);
  for (std::size_t bucket = 0; bucket < statistics.latencies.size(); ++bucket) {
    const auto& bounds = ModelStatistics::kLatencyBounds;
    histogram.sample_count += statistics.latencies.at(bucket);
    histogram.bucket.push_back({histogram.sample_count, bucket < bounds.size() ? bounds.at(bucket) : HUGE_VAL});
  }
}

}  // namespace

inference::ModelStatistics toMessage(const Model& model) {
  const ModelStatistics statistics = model.statistics();
  inference::ModelStatistics message;
  message.set_name(model.name());
  message.set_version(model.version());
  message.set_last_inference(statistics.lastRequest.time_since_epoch() / std::chrono::milliseconds(1));
  message.set_inference_count(statistics.rows);
  message.set_execution_count(statistics.batches);
  const auto set = [](inference::StatisticDuration* duration, uint64_t count, ModelStatistics::Duration sum) {
    duration->set_count(count);
    duration->set_ns(sum.count());
  };
  inference::InferStatistics& times = *message.mutable_inference_stats();
  set(times.mutable_fail(), std::reduce(statistics.failures.begin(), statistics.failures.end()), statistics.failing);
  set(times.mutable_success(), statistics.successes, statistics.succeeding);
  set(times.mutable_queue(), statistics.successes, statistics.waiting);
  set(times.mutable_compute_input(), statistics.successes, statistics.reading);
  set(times.mutable_compute_infer(), statistics.successes, statistics.computing);
  set(times.mutable_compute_output(), statistics.successes, statistics.writing);
  // There is no cache of answers, but perf_analyzer reads these.
  set(times.mutable_cache_hit(), 0, {});
  set(times.mutable_cache_miss(), 0, {});
  return message;
}

std::string toPrometheusText(const std::vector<std::shared_ptr<Model>>& models,
                             const inference::RepositoryIndexResponse& index) {
  Families families;
  for (const std::shared_ptr<Model>& model : models) {
    families.setModel(model->name(), model->version());
    addSamples(model->statistics(), families);
  }
  for (const auto& row : index.models()) {
    families.setModel(row.name(), row.version());
    families.add("poprt_model_stale", "1 if the version's files are not what is being served", MetricType::Gauge,
                 row.reason().empty() ? 0 : 1);
  }
  return families.text();
}

}  // namespace poprt::server
