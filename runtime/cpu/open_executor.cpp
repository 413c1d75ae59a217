#include "runtime/cpu/open_executor.hpp"

#include <algorithm>
#include <utility>

#include "runtime/base/text.hpp"
#include "runtime/cpu/placement.hpp"

namespace poprt::cpu {
namespace {

// Each takes a few kilobytes for each step.
constexpr std::size_t kMostPreparedShapes = 32;

}  // namespace

OpenExecutor::OpenExecutor(const program::Program& program, std::vector<const void*> constants,
                           std::vector<std::string> inputNames)
    : program_(program), constants_(std::move(constants)), inputNames_(std::move(inputNames)) {}

void OpenExecutor::run(const program::Invocation& invocation) {
  if (invocation.inputShapes.size() != program_.inputs.size())
    fail("the model has open axes, so a batch needs the shape of each input");
  Prepared& prepared = withContext([&] { return describe(invocation.inputShapes); },
                                   [&]() -> Prepared& { return findOrPrepare(invocation); });
  prepared.executor->run(invocation);
}

OpenExecutor::Prepared& OpenExecutor::findOrPrepare(const program::Invocation& invocation) {
  const auto found = std::ranges::find_if(
      prepared_, [&](const Prepared& each) { return std::ranges::equal(each.inputShapes, invocation.inputShapes); });
  // It joins the others only once it is whole.
  std::list<Prepared> chosen;
  if (found != prepared_.end()) {
    chosen.splice(chosen.begin(), prepared_, found);
  } else {
    chosen.push_back(
        {{invocation.inputShapes.begin(), invocation.inputShapes.end()}, programFor(invocation.inputShapes)});
  }
  Prepared& prepared = chosen.front();
  if (std::cmp_greater(prepared.program.arenaBytes, invocation.memoryLimit)) {
    fail("the request needs {} bytes, which is past the limit of {} (maxRequestBytes)", prepared.program.arenaBytes,
         invocation.memoryLimit);
  }
  releaseUnneededMemory(prepared.program.arenaBytes);
  if (!prepared.executor) prepared.executor.emplace(prepared.program, constants_, workspace_);
  prepared_.splice(prepared_.begin(), chosen);
  if (prepared_.size() > kMostPreparedShapes) prepared_.pop_back();
  return prepared;
}

program::Program OpenExecutor::programFor(std::span<const program::Shape> inputShapes) const {
  program::Program fixed = program_.withSizesOf(program_.sizes.run(inputShapes));
  for (std::size_t input = 0; input < inputShapes.size(); ++input) {
    const program::Sizes& expected = fixed.tensors[fixed.inputs[input]].type.shape;
    if (expected != inputShapes[input]) fail("input '{}' must be {}", inputNames_[input], toString(expected));
  }
  placeActivations(fixed);
  return fixed;
}

std::string OpenExecutor::describe(std::span<const program::Shape> inputShapes) const {
  std::string text = "for the inputs";
  for (std::size_t input = 0; input < inputShapes.size(); ++input)
    text += formatted("{} '{}' {}", input == 0 ? "" : ",", inputNames_[input], program::toString(inputShapes[input]));
  return text;
}

// Fresh pages are slow to touch, so memory is kept while it is less than twice what a recent request has needed.
void OpenExecutor::releaseUnneededMemory(int64_t arenaBytes) {
  recentArenaBytes_[runs_++ % recentArenaBytes_.size()] = arenaBytes;
  constexpr int64_t kAlwaysKept = int64_t{4} << 20;
  const int64_t needed = std::max(std::ranges::max(recentArenaBytes_), kAlwaysKept);
  if (workspace_->arena.bytes / 2 <= needed) return;
  *workspace_ = {};
  // The kernels of a large shape may hold large tables.
  std::erase_if(prepared_, [&](const Prepared& each) { return each.program.arenaBytes > needed; });
}

}  // namespace poprt::cpu
