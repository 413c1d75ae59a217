#include "poprt/ipu/program.hpp"

#include "poprt/ipu/detail/state.hpp"

namespace poprt::ipu {

using detail::Access;
using detail::ProgramState;
using detail::TensorState;

const ProgramState& Access::of(const program::Program& program) {
  if (!program.state_) fail("this Program has been moved from");
  return *program.state_;
}

namespace program {

namespace {

int depthAround(const Program& inner) {
  constexpr int kMaxDepth = 256;
  if (Access::of(inner).depth >= kMaxDepth) fail("programs are nested past the limit of {}", kMaxDepth);
  return Access::of(inner).depth + 1;
}

}  // namespace

Program::Program() : Program(ProgramState{ProgramState::Loop{1}}) {}
Program::Program(ProgramState state) : state_(std::make_shared<ProgramState>(std::move(state))) {}

Sequence::Sequence(std::initializer_list<Program> programs) {
  for (const Program& program : programs) add(program);
}

void Sequence::add(const Program& program) {
  Program added = program;  // It may be this very sequence.
  const int depth = std::max(Access::of(*this).depth, depthAround(added));
  if (state_.use_count() > 1) state_ = std::make_shared<ProgramState>(*state_);
  state_->depth = depth;
  std::get<ProgramState::Loop>(state_->action).body.push_back(std::move(added));
}

Repeat::Repeat(unsigned count, const Program& body) : Program({ProgramState::Loop{count, {body}}, depthAround(body)}) {}

Copy::Copy(const Tensor& source, const Tensor& destination) : Program({ProgramState::Copy{source, destination}}) {
  const TensorState& from = Access::of(source);
  const TensorState& to = Access::of(destination, from.graph);
  if (from.type.element != to.type.element || from.type.count() != to.type.count())
    fail("cannot copy {} of {} to {} of {}", toString(from.type), from.name, toString(to.type), to.name);
  to.expectWritable();
  if (from.variable == to.variable) detail::expectApart({&from, &to}, "a copy's source and destination");
}

Execute::Execute(const ComputeSet& computeSet) : Program(ProgramState{computeSet}) {}

PrintTensor::PrintTensor(const std::string& title, const Tensor& tensor)
    : Program({ProgramState::Print{title, tensor}}) {}

}  // namespace program

}  // namespace poprt::ipu
