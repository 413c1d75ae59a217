// Any bytes are refused with an error of ours, or load, report and run.
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "popef/Model.hpp"
#include "popef/layout.hpp"
#include "poprt/error.hpp"
#include "poprt/report/report.hpp"
#include "runtime/device/linked_program.hpp"
#include "runtime/program/tile_plan.hpp"
#include "tests/fuzz/serve.hpp"

namespace {

using namespace poprt;          // NOLINT(google-build-using-namespace)
using namespace popef::format;  // NOLINT(google-build-using-namespace)

/// Mends the checksums, which would otherwise keep nearly every mutation from the code behind them.
void seal(std::string& archive) {
  for (std::size_t position = sizeof(FilePrefix); position + sizeof(BlobHeader) <= archive.size();) {
    char* place = &archive[std::exchange(position, position + sizeof(BlobHeader))];
    BlobHeader header;
    std::memcpy(&header, place, sizeof(header));
    const auto take = [&](uint64_t wanted) {
      const std::string_view part = std::string_view(archive).substr(std::min(position, archive.size()), wanted);
      position += part.size() + paddingAfter(part.size());
      return checksumOf(std::as_bytes(std::span(part)));
    };
    header.descriptorChecksum = take(header.descriptorSize);
    header.dataChecksum = take(header.dataSize);
    header.checksum = headerChecksum(header);
    std::memcpy(place, &header, sizeof(header));
  }
}

bool isSmall(const program::Program& program) {
  return program.arenaBytes <= 1 << 22 &&  // Only a tile plan has an arena of its own.
         std::ranges::all_of(program.tensors, test::isSmall, &program::Tensor::type);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string archive(data, size);
  seal(archive);
  try {
    const auto reader = std::make_shared<popef::Reader>();
    reader->parseStream(std::make_shared<std::istringstream>(archive));
    const std::shared_ptr<popef::Model> model = popef::ModelBuilder(reader).createModel();
    const program::Program program = device::link(model).program;
    if (!isSmall(program) || (program.tilePlan && !isSmall(program.tilePlan->program))) return 0;
    if (program.tilePlan) report::toText(report::makeReport("", program));
    setenv("POPRT_SIMULATOR",
           program.tilePlan && checksumOf(std::as_bytes(std::span(archive))) % 8 == 0 ? "tiles" : "fast", 1);
    test::serve(std::make_shared<Executable>(model));
  } catch (const Error&) {
    return 0;
  } catch (const popef::Error&) {
    return 0;
  }
  return 0;
}
