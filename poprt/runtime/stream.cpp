#include "poprt/runtime/stream.hpp"

#include <algorithm>
#include <mutex>

#include "popef/io/bytes.hpp"
#include "poprt/runtime/detail/server.hpp"
#include "poprt/runtime/detail/shaped_request.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::runtime {
namespace {

HostTensor initialStateOf(const InputDesc& input, const InputTensors& initial) {
  const auto given = initial.find(input.name);
  HostTensor state;
  if (given != initial.end()) {
    state.info = given->second.info;
    if (state.info.dataType() != input.dataType || state.info.shape().size() != input.shape.size())
      fail("the initial state '{}' is {}, but the model takes {}", input.name, toString(state.info),
           detail::typeOf(input));
    program::checkShape(state.info.shape());
    detail::checkMemory(input.name, given->second);
  } else if (input.axisNames.empty()) {
    state.info = {input.dataType, input.shape};
  } else {
    fail("state '{}' is {}, with open axes, so give its initial value", input.name, detail::typeOf(input));
  }
  const auto bytes = static_cast<std::size_t>(state.info.sizeInBytes());
  const std::shared_ptr<std::byte> memory = popef::io::allocate(bytes);
  if (given == initial.end()) std::fill_n(memory.get(), bytes, std::byte{0});
  if (given != initial.end())
    std::copy_n(static_cast<const std::byte*>(given->second.memory.data), bytes, memory.get());
  state.memory.data = memory;
  state.memory.dataSizeBytes = bytes;
  return state;
}

}  // namespace

class Stream::State {
 public:
  /// Throws if the stream is closed, or if the request is stopped meanwhile.
  std::unique_lock<std::mutex> takeTurn(const RunOptions& options = {}) {
    std::unique_lock lock(mutex, std::defer_lock);
    if (!detail::isStoppable(options)) lock.lock();
    while (!lock && !lock.try_lock()) {
      if (const std::exception_ptr reason = detail::reasonToStop(options)) std::rethrow_exception(reason);
      std::this_thread::sleep_for(detail::kSweepInterval);
    }
    if (isClosed) fail("the stream is closed");
    return lock;
  }

  /// It keeps the dispatcher alive, but not the runner's own hold on it, whose end retires it.
  std::shared_ptr<detail::Dispatcher> dispatcher() const {
    const std::shared_ptr<detail::Dispatcher> hold = runner.lock();
    if (!hold) fail("the stream's runner has been destroyed");
    if (hold->isInherited()) fail("the stream was opened before fork(); make a new runner in this process");
    return hold->shared_from_this();
  }

  std::weak_ptr<detail::Dispatcher> runner;
  std::vector<StateTie> ties;
  std::vector<StateTie> cacheTies;  // Those whose output may be written into their input.

  std::mutex mutex;
  bool isClosed = false;
  OutputTensors initial;  // Both by the inputs' names. A tensor that has another owner is never written again.
  OutputTensors current;
};

Stream::Stream(const std::shared_ptr<detail::Dispatcher>& runner, const std::vector<StateTie>& ties,
               const InputTensors& initial)
    : state_(std::make_unique<State>()) {
  const auto& [inputs, outputs] = runner->signature().all();
  for (const StateTie& tie : ties) {
    const InputDesc& input = inputs[detail::positionOf("input", tie.input, inputs)];
    const OutputDesc& output = outputs[detail::positionOf("output", tie.output, outputs)];
    if (output.dataType != input.dataType || !detail::mayAgree(output.shape, input.shape))
      fail("output '{}' {} cannot feed input '{}' {}", output.name, detail::typeOf(output), input.name,
           detail::typeOf(input));
    if (!state_->initial.emplace(input.name, initialStateOf(input, initial)).second)
      fail("input '{}' is tied twice", input.name);
    const auto& batcher = static_cast<const detail::ShapedBatcher&>(static_cast<detail::Server&>(*runner).batcher());
    if (batcher.extendsInPlace(&input - inputs.data(), &output - outputs.data())) state_->cacheTies.push_back(tie);
  }
  for (const auto& [name, tensor] : initial) {
    if (!state_->initial.contains(name)) fail("'{}' has an initial value, but no output is tied to it", name);
  }
  state_->runner = runner;
  state_->ties = ties;
  state_->current = state_->initial;
}

Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

OutputTensors Stream::run(const InputTensors& inputs, const OutputMemoryView& buffers, const RunOptions& options) {
  State& stream = state();
  const std::shared_ptr<detail::Dispatcher> runner = stream.dispatcher();
  const std::unique_lock turn = stream.takeTurn(options);
  InputTensors all = inputs;
  for (const auto& [output, input] : stream.ties) {
    if (!all.emplace(input, stream.current.at(input)).second)
      fail("input '{}' is state, which the stream keeps", input);
    if (buffers.contains(output)) fail("output '{}' is state, which the stream keeps", output);
  }
  OutputTensors caches;
  for (const auto& [output, input] : stream.cacheTies) {
    if (const HostTensor& past = stream.current.at(input); past.memory.data.use_count() == 1)
      caches.emplace(output, past);
  }
  OutputTensors outputs = static_cast<detail::Server&>(*runner).run(all, buffers, options, caches);
  for (const auto& [output, input] : stream.ties) stream.current.at(input) = outputs.at(output);
  for (const StateTie& tie : stream.ties) outputs.erase(tie.output);
  return outputs;
}

OutputTensors Stream::getState() const {
  const std::unique_lock turn = state().takeTurn();
  return state().current;
}

void Stream::reset() {
  const std::unique_lock turn = state().takeTurn();
  state().current = state().initial;
}

void Stream::close() {
  if (!state_) return;
  const std::scoped_lock lock(state_->mutex);
  state_->isClosed = true;
  state_->initial.clear();
  state_->current.clear();
}

Stream::State& Stream::state() const {
  if (!state_) fail("this Stream has been moved from");
  return *state_;
}

}  // namespace poprt::runtime
