#include <deque>
#include <filesystem>

#include "popef/io/atomic_file.hpp"
#include "poprt/cli/arguments.hpp"
#include "poprt/cli/commands.hpp"
#include "poprt/cli/request.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::cli {

void RunCommand::run(std::ostream& out) const {
  const auto files = wordsOf(inputs, "--input");
  const auto runner = runnerFor(archive);
  const Request request(files, *runner);
  runtime::OutputTensors outputs;
  request.send(*runner, outputs);

  std::error_code error;
  std::filesystem::create_directories(outputFolder, error);
  if (error) fail("cannot make the folder '{}': {}", outputFolder, error.message());

  // No file takes its place until all are written.
  std::deque<popef::io::AtomicFile> written;
  std::string listing;
  for (const runtime::OutputDesc& output : request.outputDescs()) {
    const std::string path = std::filesystem::path(outputFolder) / formatted("output_{}.npy", written.size());
    const runtime::HostTensorView tensor = outputs.at(output.name);
    const formats::Array array{formats::asStoredInNpy(tensor.info),
                               popef::io::Bytes::borrow(tensor.memory.data, tensor.memory.dataSizeBytes)};
    popef::io::AtomicFile& file = written.emplace_back(path);
    formats::writeNpy(array, file.stream());
    file.close();
    listing += printable(formatted("{}  {}  {}", path, toString(array.info), output.name)) + '\n';
  }
  for (popef::io::AtomicFile& file : written) file.commit();
  out << listing;
}

}  // namespace poprt::cli
