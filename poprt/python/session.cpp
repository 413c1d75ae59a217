// What InferenceSession and its streams run on. All that is not a runner's own is guarded by the GIL.
#include <algorithm>
#include <format>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>

#include "poprt/python/arrays.hpp"
#include "poprt/python/description.hpp"
#include "poprt/python/gil.hpp"
#include "poprt/runtime/model_runner.hpp"

namespace poprt::python {
namespace {

using runtime::ModelRunner;

/// One runner uses all cores, and batches the requests that meet in it. Where each is held to a few threads, requests
/// from several callers get a runner each instead. Those share the weights.
class RunnerPool {
 public:
  RunnerPool(Executable& executable, int threads, int mostRunners)
      : executable_(std::make_shared<Executable>(executable.getPopefModel())),
        config_{.numThreads = threads},
        mostRunners_(executable_->getPopefModel()->metadata.ipuVersion() == 0 ? mostRunners : 1) {}

  /// A runner counts as busy for as long as the result lives.
  std::shared_ptr<ModelRunner> acquire() {
    if (std::exchange(forks_, forkCount()) != forkCount()) {
      runners_.clear();  // Their threads have stayed with the parent.
      starting_ = 0;
    }
    const auto idlest = std::ranges::min_element(runners_, {}, [](const auto& runner) { return runner.use_count(); });
    if (idlest != runners_.end() && (idlest->use_count() == 1 || std::ssize(runners_) + starting_ >= mostRunners_))
      return *idlest;
    ++starting_;
    const std::shared_ptr<void> started(nullptr, [this](void*) { --starting_; });
    return runners_.emplace_back([&] {
      const WithoutGil released;
      return std::make_shared<ModelRunner>(executable_, config_);
    }());
  }

 private:
  std::shared_ptr<Executable> executable_;
  runtime::RuntimeConfig config_;
  int mostRunners_;
  std::vector<std::shared_ptr<ModelRunner>> runners_;
  int starting_ = 0;
  uint64_t forks_ = forkCount();
};

/// The inputs or the outputs of a model, by their names in Python.
class NamedValues {
 public:
  NamedValues(const char* role, std::vector<popef::ValueInfo> values) : role_(role), values_(std::move(values)) {
    for (std::size_t index = 0; index < values_.size(); ++index) positions_[toPython(values_[index].name)] = index;
  }

  const std::vector<popef::ValueInfo>& all() const { return values_; }

  const popef::ValueInfo& operator[](nb::handle name) const {
    PyObject* const position = PyDict_GetItem(positions_.ptr(), name.ptr());
    if (position == nullptr)
      throw Error(std::format("unknown {} {}; the model has {}", role_, nb::repr(name).c_str(),
                              nb::repr(positions_.keys()).c_str()));
    return values_[nb::cast<std::size_t>(nb::handle(position))];
  }

 private:
  const char* role_;
  std::vector<popef::ValueInfo> values_;
  nb::dict positions_;
};

/// Takes a request from Python to `run`, and its results back.
class Caller {
 public:
  Caller(std::vector<popef::ValueInfo> inputs, std::vector<popef::ValueInfo> outputs)
      : inputs_("input", std::move(inputs)), outputs_("output", std::move(outputs)) {}

  /// No names mean all outputs.
  nb::list call(nb::handle names, const nb::dict& feed, const runtime::RunOptions* given, const auto& run) const {
    if (WithoutGil::isInHandler()) throw Error("a signal's handler cannot run a model while it interrupts one");
    std::vector<const popef::ValueInfo*> wanted;
    if (!names.is_none()) {
      for (const nb::handle name : names) wanted.push_back(&outputs_[name]);
    }
    if (wanted.empty()) {
      for (const popef::ValueInfo& output : outputs_.all()) wanted.push_back(&output);
    }
    Owners owners;
    runtime::OutputTensors parts;
    const runtime::InputTensors inputs = viewsOf(feed, owners, parts);
    const runtime::OutputTensors results =
        runInterruptibly(inputs, given != nullptr ? *given : runtime::RunOptions(), run);
    nb::list list;
    for (const popef::ValueInfo* output : wanted)
      list.append(output->hasParts() ? toPython(joinParts(*output, results)) : toPython(results.at(output->name)));
    return list;
  }

 private:
  runtime::InputTensors viewsOf(const nb::dict& feed, Owners& owners, runtime::OutputTensors& parts) const {
    if (feed.size() < inputs_.all().size()) refuseMissingInputs(feed);
    runtime::HostValues values;
    for (const auto [name, object] : feed) {
      const popef::ValueInfo& input = inputs_[name];
      try {
        values.emplace(input.name, valueFrom(object, input, owners));
      } catch (const Error& error) {
        throw Error(std::format("input '{}': {}", input.name, error.what()));
      }
    }
    parts = splitIntoParts(inputs_.all(), values);
    return {parts.begin(), parts.end()};
  }

  void refuseMissingInputs(const nb::dict& feed) const {
    nb::list missing;
    for (const popef::ValueInfo& input : inputs_.all()) {
      if (!input.isOptional && !feed.contains(toPython(input.name))) missing.append(toPython(input.name));
    }
    if (!missing.empty())
      throw nb::value_error(std::format("inputs {} are missing from the feed {}", nb::repr(missing).c_str(),
                                        nb::repr(feed.keys()).c_str())
                                .c_str());
  }

  static runtime::OutputTensors runInterruptibly(const runtime::InputTensors& inputs, runtime::RunOptions options,
                                                 const auto& run) {
    WithoutGil released;
    if (WithoutGil::isOnMainThread()) options.isInterrupted = [&] { return released.isInterrupted(); };
    runtime::OutputTensors results;
    try {
      results = run(inputs, options);
    } catch (const Error&) {
      released.rethrowInterruption();
      throw;
    }
    released.rethrowInterruption();
    return results;
  }

  NamedValues inputs_;
  NamedValues outputs_;
};

/// The runtime's Stream may wait for another thread's turn, so no call of it holds the GIL.
class SessionStream {
 public:
  SessionStream(runtime::Stream stream, Caller caller) : stream_(std::move(stream)), caller_(std::move(caller)) {}

  nb::list run(nb::handle names, const nb::dict& feed, const runtime::RunOptions* options) {
    return caller_.call(names, feed, options,
                        [&](const auto& inputs, const auto& own) { return stream_.run(inputs, {}, own); });
  }

  nb::dict state() const {
    nb::dict arrays;
    for (const auto& [name, tensor] : (WithoutGil(), stream_.getState()))
      arrays[toPython(name)] = toPython(runtime::HostTensor::copyOf(tensor));
    return arrays;
  }

  void reset() {
    const WithoutGil released;
    stream_.reset();
  }

  void close() {
    const WithoutGil released;
    stream_.close();
  }

 private:
  runtime::Stream stream_;
  Caller caller_;
};

class Session {
 public:
  Session(Executable& executable, int threads, int mostRunners)
      : pool_(executable, threads, mostRunners),
        description_(pool_.acquire()->getDescription()),
        caller_(description_.inputs, description_.outputs) {}

  nb::dict describe() const { return toPython(description_); }

  nb::list run(nb::handle names, const nb::dict& feed, const runtime::RunOptions* options) {
    const std::shared_ptr<ModelRunner> runner = pool_.acquire();
    return caller_.call(names, feed, options,
                        [&](const auto& inputs, const auto& own) { return runner->run(inputs, {}, own); });
  }

  SessionStream openStream(const nb::dict& tied, const nb::dict& initial) {
    const NamedValues allInputs("input", description_.inputs);
    std::vector<popef::ValueInfo> inputs = description_.inputs;
    std::vector<popef::ValueInfo> outputs = description_.outputs;
    std::vector<runtime::StateTie> ties;
    for (const auto [output, input] : tied) {
      const runtime::StateTie& tie = ties.emplace_back(textOf(output), textOf(input));
      if (allInputs[input].hasParts())
        throw Error(std::format("input '{}' cannot be a stream's state, which must be a tensor of numbers", tie.input));
      std::erase_if(inputs, [&](const popef::ValueInfo& each) { return each.name == tie.input; });
      std::erase_if(outputs, [&](const popef::ValueInfo& each) { return each.name == tie.output; });
    }
    Owners owners;
    runtime::OutputTensors state;
    for (const auto [name, object] : initial)
      state[textOf(name)] = tensorFrom(object, allInputs[name].dataType, owners);
    return {pool_.acquire()->openStream(ties, {state.begin(), state.end()}), Caller(inputs, outputs)};
  }

 private:
  RunnerPool pool_;
  popef::ModelDescription description_;
  Caller caller_;
};

runtime::RunOptions runOptionsOf(const runtime::Cancellation& cancellation, std::optional<double> seconds,
                                 std::optional<uint64_t> seed, int priority) {
  constexpr double kMostSeconds = 1e9;
  runtime::RunOptions options{.cancellation = cancellation, .seed = seed, .priority = priority};
  if (seconds && *seconds < kMostSeconds)
    options.deadline = std::chrono::steady_clock::now() + std::chrono::duration_cast<std::chrono::nanoseconds>(
                                                              std::chrono::duration<double>(std::max(*seconds, 0.0)));
  return options;
}

}  // namespace

void bindSession(nb::module_& module) {
  nb::class_<runtime::Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("cancel", &runtime::Cancellation::cancel)
      .def("is_cancelled", &runtime::Cancellation::isCancelled);
  nb::class_<runtime::RunOptions>(module, "RunOptions")
      .def(nb::new_(&runOptionsOf), nb::arg("cancellation"), nb::arg("seconds").none(), nb::arg("seed").none(),
           nb::arg("priority"));
  nb::class_<SessionStream>(module, "Stream")
      .def("run", &SessionStream::run, nb::arg("names").none(), nb::arg("feed"), nb::arg("options").none())
      .def("state", &SessionStream::state)
      .def("reset", &SessionStream::reset)
      .def("close", &SessionStream::close);
  nb::class_<Session>(module, "Session")
      .def(nb::init<Executable&, int, int>())
      .def("describe", &Session::describe)
      .def("run", &Session::run, nb::arg("names").none(), nb::arg("feed"), nb::arg("options").none())
      .def("open_stream", &Session::openStream, nb::keep_alive<0, 1>());
}

}  // namespace poprt::python
