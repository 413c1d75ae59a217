#include "poprt/ipu/engine.hpp"

#include <iostream>

#include "poprt/ipu/detail/lowering.hpp"
#include "runtime/simulator/tile_machine.hpp"

namespace poprt::ipu {

using detail::Access;

struct Engine::State {
  explicit State(const detail::GraphState& graph)
      : chip(simulator::targetNamed(graph.target.getName()), {.numIpus = graph.target.getNumIPUs()}),
        layout(graph, chip),
        machine(chip, std::vector(chip.options.numIpus, chip.target.baseBytes)) {}

  auto namingVariables(const auto& action) const {
    try {
      return action();
    } catch (const simulator::UnwrittenError& error) {
      fail("{} has no value yet where it is read; give it one with setInitialValue or writeTensor",
           layout.nameOf(error.label));
    }
  }

  simulator::Chip chip;
  detail::Layout layout;
  simulator::TileMachine machine;
  std::vector<std::shared_ptr<const simulator::TileProgram>> programs;
  simulator::Cycles cycles;
  std::ostream* printStream = &std::cerr;
};

namespace {

Cycles asPublic(const simulator::Cycles& cycles) { return {cycles.sync, cycles.exchange, cycles.compute}; }

}  // namespace

Engine::Engine(const Graph& graph, const std::vector<program::Program>& programs)
    : state_(std::make_unique<State>(Access::of(graph))) {
  detail::Lowering lowering(Access::of(graph), state_->layout,
                            [&state = *state_](const std::string& line) { *state.printStream << line << '\n'; });
  for (const program::Program& program : programs) state_->programs.push_back(lowering.lower(program));
  for (const auto& [tensor, values] : Access::of(graph).initialValues) write(tensor, values);
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Cycles Engine::run(unsigned program) {
  State& own = state();
  if (program >= own.programs.size()) fail("there is no program {}; the engine has {}", program, own.programs.size());
  const simulator::Cycles cycles =
      own.namingVariables([&] { return own.machine.run(simulator::Repeat{1, own.programs[program]}); });
  own.cycles += cycles;
  return asPublic(cycles);
}

Cycles Engine::getCycles() const { return asPublic(state().cycles); }

void Engine::setPrintTensorStream(std::ostream& stream) { state().printStream = &stream; }

void Engine::write(const Tensor& tensor, const detail::Values& values) {
  Access::of(tensor).expectValues(values);
  state().machine.write(state().layout.piecesOf(tensor), std::as_bytes(std::span(values.bytes)));
}

std::vector<std::byte> Engine::read(const Tensor& tensor, Type type) const {
  Access::of(tensor).expectType(type);
  const simulator::Pieces pieces = state().layout.piecesOf(tensor);
  return state().namingVariables([&] { return state().machine.read(pieces); });
}

Engine::State& Engine::state() const {
  if (!state_) fail("this Engine has been moved from");
  return *state_;
}

}  // namespace poprt::ipu
