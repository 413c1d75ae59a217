#include "runtime/program/migration.hpp"

#include <map>
#include <tuple>

namespace poprt::program {
namespace {

/// Version 1 placed the CPU's tensors when compiling, and a reshape was just another tensor at its source's offset. The
/// source is alive there, so it is the latest tensor before the reshape to be written at that offset.
void findReshapesByOffset(Program& program) {
  std::vector<bool> written(program.tensors.size());
  const auto write = [&](TensorIndex tensor) {
    if (tensor < written.size()) written[tensor] = true;
  };
  for (const TensorIndex input : program.inputs) write(input);
  for (const Step& step : program.steps) write(step.result);

  std::map<std::tuple<int64_t, int64_t, DataType>, TensorIndex> latest;
  for (TensorIndex index = 0; index < program.tensors.size(); ++index) {
    Tensor& tensor = program.tensors[index];
    if (tensor.constant || tensor.reshapes || !tensor.type.shape.isFixed()) continue;
    checkType(tensor.type);
    const std::tuple place(tensor.offset, tensor.type.count(), tensor.type.element);
    if (written[index]) {
      latest[place] = index;
    } else if (const auto source = latest.find(place); source != latest.end()) {
      tensor.reshapes = source->second;
    }
  }
}

}  // namespace

void migrate(Program& program, uint32_t fromVersion) {
  if (fromVersion > kProgramVersion) fail("its program has version {}; upgrade, or compile again", fromVersion);
  if (fromVersion < 2) findReshapesByOffset(program);
}

}  // namespace poprt::program
