#pragma once

#include <memory>
#include <string>
#include <vector>

#include "poprt/runtime/host_tensor.hpp"
#include "poprt/runtime/run_options.hpp"

namespace poprt::runtime {

namespace detail {
class Dispatcher;
}

/// An output that becomes an input of the next request.
struct StateTie {
  std::string output;
  std::string input;
};

/// Requests that follow one another, with state that the runtime keeps between them.
///
///   Stream speaker = runner.openStream({{"stateN", "state"}}, {{"state", {{2, 1, 128}, zeros}}});
///   for (...) speaker.run({{"input", chunk}, {"sr", rate}});
///
/// A runner may have any number, and none affects another. Any thread may use one, and its calls take turns.
class Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  /// As ModelRunner::run, but with the state left out of the inputs and the outputs. If it throws, the state is as
  /// before, apart from the places of its own tokens in a cache. It throws once the stream is closed or the runner is
  /// gone.
  OutputTensors run(const InputTensors& inputs, const OutputMemoryView& buffers = {}, const RunOptions& options = {});

  /// What the next request will be given, by the names of the inputs. Later requests do not change these tensors.
  OutputTensors getState() const;

  /// Goes back to the initial state.
  void reset();

  /// Frees the state, as the destructor does.
  void close();

 private:
  friend class ModelRunner;
  class State;

  Stream(const std::shared_ptr<detail::Dispatcher>& runner, const std::vector<StateTie>& ties,
         const InputTensors& initial);
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace poprt::runtime
