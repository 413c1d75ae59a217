#include "poprt/compiler/driver/engine_cache.hpp"

#include <link.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>

#include "popef/io/atomic_file.hpp"
#include "poprt/compiler/onnx/model_contents.hpp"
#include "poprt/compiler/onnx/rewrite_registry.hpp"
#include "poprt/compiler/options/option_fields.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/parallel.hpp"
#include "runtime/device/linked_program.hpp"

namespace poprt::compiler::driver {

namespace {

/// The notes of the library or program that holds a function. They have the linker's hash of its code, which tells
/// apart two builds of one version.
std::string buildNotesOf(auto* function) {
  struct Search {
    uintptr_t address;
    std::string notes;
  } search{reinterpret_cast<uintptr_t>(function)};
  const auto examine = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    auto& [address, notes] = *static_cast<Search*>(data);
    notes.clear();
    bool holdsIt = false;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      holdsIt = holdsIt || (segment.p_type == PT_LOAD && address - start < segment.p_memsz);
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      if (segment.p_type == PT_NOTE) notes.append(reinterpret_cast<const char*>(start), segment.p_memsz);
    }
    return holdsIt ? 1 : 0;
  };
  ::dl_iterate_phdr(examine, &search);
  return search.notes;
}

/// Each text and list goes in with its length, so no two sequences of values read alike.
class Key {
 public:
  template <typename... Values>
  void addAll(const Values&... values) {
    (add(values), ...);
  }

  std::string hash() const {
    const XXH128_hash_t hash = XXH3_128bits(text_.data(), text_.size());
    return formatted("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  void add(Number number) {
    text_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  void add(const onnx::ModelBytes& bytes) {
    constexpr std::size_t kPiece = std::size_t{1} << 19;
    std::vector<XXH128_hash_t> hashes(ceilDiv(bytes.size(), kPiece));
    base::parallelFor(std::ssize(hashes), [&](int64_t piece, int) {
      const auto data = bytes.slice(piece * kPiece, std::min(kPiece, bytes.size() - piece * kPiece)).read();
      hashes[piece] = XXH3_128bits(data.data(), data.size());
    });
    add(bytes.size());
    for (const XXH128_hash_t& hash : hashes) addAll(hash.low64, hash.high64);
  }

  void add(const std::string& text) {
    add(text.size());
    text_ += text;
  }
  void add(const BoundInput& input) { addAll(popef::toString(input.info), input.data); }
  void add(const ShardingCut& cut) { addAll(cut.node, cut.device, cut.stage); }
  template <typename Value>
  void add(const std::pair<const std::string, Value>& entry) {
    addAll(entry.first, entry.second);
  }
  void add(const std::ranges::sized_range auto& items) {
    add(items.size());
    for (const auto& item : items) add(item);
  }

  std::string text_;
};

void addOptions(const CompilerOptions& options, Key& key) {
  forEachOptionField([&](const OptionField& field, auto member) {
    constexpr auto kWithoutBearing =
        std::to_array<std::string_view>({"cachePath", "showCompilationProgressBar", "serializeIr", "serializedIrDest"});
    if (std::ranges::count(kWithoutBearing, field.name) == 0) key.addAll(options.*member);
  });
  key.addAll(options.inputShapes, options.dimensions, options.batchSize, options.boundInputs, options.calibrationInputs,
             options.fp8InputRanges, options.shardingCuts);
}

}  // namespace

std::optional<CacheEntry> CacheEntry::of(const Job& job) {
  const CompilerOptions& options = job.options;
  if (!options.enableEngineCaching) {
    if (!options.cachePath.empty())
      logging::warn("cachePath (cache_path) has no effect without enableEngineCaching (enable_engine_caching)");
    return std::nullopt;
  }
  Key key;
  key.addAll(std::string(POPRT_VERSION), buildNotesOf(&addOptions), buildNotesOf(&program::serialize));
  addOptions(options, key);
  CacheEntry entry(job);
  bool usesPlugins = !onnx::rewritesFor(options).empty();
  for (const Source& source : job.sources) {
    const onnx::ModelContents contents = onnx::contentsOf(source.model);
    key.addAll(contents.parts, source.outputs, source.precision, source.batchSize);
    entry.modelFiles_.insert(entry.modelFiles_.end(), contents.files.begin(), contents.files.end());
    usesPlugins = usesPlugins || contents.usesCustomOperators;
  }
  if (usesPlugins) {
    logging::warn("enableEngineCaching (enable_engine_caching) has no effect on a model that a plug-in takes part in");
    return std::nullopt;
  }

  const std::filesystem::path folder = options.cachePath.empty() ? "session_cache" : options.cachePath;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  // On a full disk, store() warns in its turn.
  if (error && error.value() != ENOSPC && error.value() != EDQUOT)
    fail("cannot use cachePath (cache_path) '{}': {}", folder.string(), error.message());
  entry.path_ = folder / (key.hash() + ".popef");
  return entry;
}

bool CacheEntry::store(const std::function<void(std::ostream&)>& write) const try {
  popef::io::AtomicFile file(path_);
  write(file.stream());
  // A model that has changed while it was compiled must not be kept under its old key.
  if (const auto again = of(job_); !again || again->path_ != path_) return false;
  file.commit();
  return true;
} catch (const popef::Error& error) {
  logging::warn("the archive is not kept in the engine cache: {}", error.what());
  return false;
}

std::shared_ptr<Executable> CacheEntry::load() const {
  if (std::error_code ignored; !std::filesystem::exists(path_, ignored)) return nullptr;
  try {
    auto executable = std::make_shared<Executable>(path_.string());
    device::verifyWeights(*executable->getPopefModel());
    return executable;
  } catch (const popef::Error& error) {
    logging::warn("rebuilding an entry of the engine cache: {}", error.what());
    return nullptr;
  }
}

}  // namespace poprt::compiler::driver
