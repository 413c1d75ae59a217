#include "poprt/compiler/driver/in_memory.hpp"

#include <algorithm>
#include <atomic>

#include "popef/blob_contents.hpp"
#include "runtime/base/parallel.hpp"

namespace poprt::compiler::driver {
namespace {

constexpr int64_t kBlobAlignment = 64;

/// A constant of this size keeps all threads busy by itself, and is not worth moving once it is in memory.
constexpr int64_t kLargeBlobBytes = int64_t{32} << 20;

std::shared_ptr<popef::BlobReader::Contents> contentsOf(Bytes bytes) {
  return std::make_shared<popef::BlobReader::Contents>(std::move(bytes));
}

/// The bytes of each constant. All but the large ones lie in one block, so that they share its huge pages.
std::vector<Bytes> evaluateAll(const ConstantPool& constants, const StageProgress& progress) {
  const auto& blobs = constants.blobs();
  const auto sizeOf = [&](std::size_t blob) { return blobs[blob].second.type().bytes(); };
  std::vector<std::size_t> large;
  std::vector<std::pair<std::size_t, int64_t>> placed;  // Each of the others, with its offset.
  int64_t blockBytes = 0;
  int64_t total = 1;  // What follows the constants counts as a byte.
  for (std::size_t blob = 0; blob < blobs.size(); total += sizeOf(blob++)) {
    if (sizeOf(blob) >= kLargeBlobBytes) {
      large.push_back(blob);
    } else {
      placed.emplace_back(blob, std::exchange(blockBytes, blockBytes + roundUp(sizeOf(blob), kBlobAlignment)));
    }
  }

  std::vector<Bytes> values(blobs.size());
  std::atomic<int64_t> done = 0;
  const auto finish = [&](std::size_t blob, int worker) {
    const int64_t soFar = done += sizeOf(blob);
    if (worker == 0) progress(static_cast<double>(soFar) / static_cast<double>(total));  // On the caller's thread.
  };
  for (const std::size_t blob : large) {
    const Bytes bytes = blobs[blob].second.evaluate();
    const bool canStay = !bytes.isBorrowed() && reinterpret_cast<uintptr_t>(bytes.data()) % kBlobAlignment == 0;
    values[blob] = canStay ? bytes : Bytes::copyOf(bytes.data(), bytes.size());
    finish(blob, 0);
  }
  const std::shared_ptr<std::byte> block = popef::io::allocateLarge(blockBytes);
  base::parallelFor(std::ssize(placed), [&](int64_t index, int worker) {
    const auto [blob, offset] = placed[index];
    const Bytes bytes = blobs[blob].second.evaluate();
    std::ranges::copy(bytes.span(), block.get() + offset);
    values[blob] = Bytes(block, blockBytes).slice(offset, bytes.size());
    finish(blob, worker);
  });
  return values;
}

}  // namespace

std::shared_ptr<popef::Model> buildInMemory(const CompiledModel& model, const CompilerOptions& options,
                                            const StageProgress& progress) {
  const auto copyOf = [](const std::string& text) { return contentsOf(Bytes::copyOf(text.data(), text.size())); };
  auto built =
      std::make_shared<popef::Model>(model.metadata, popef::ExecutableReader(copyOf(serialize(model.program))));
  built->executable.name = model.metadata.executable();
  for (const auto& [name, contents] : options.opaqueBlobs) {
    popef::OpaqueReader& opaque = built->opaques.emplace_back(copyOf(contents));
    opaque.name = name;
    opaque.executable = built->name();
  }
  std::vector<Bytes> values = evaluateAll(model.constants, progress);
  for (std::size_t blob = 0; const auto& [name, constant] : model.constants.blobs())
    built->tensors.emplace_back(contentsOf(std::move(values[blob++]))).info = blobInfoOf(model, name, constant);
  progress(1);
  return built;
}

}  // namespace poprt::compiler::driver
