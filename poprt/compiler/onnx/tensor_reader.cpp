#include "poprt/compiler/onnx/tensor_reader.hpp"

#include <algorithm>

#include "poprt/compiler/onnx/operators/onnx_node.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::compiler::onnx {
namespace {

namespace fs = std::filesystem;

bool liesIn(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// Hugging Face's cache shows a repository's files as links in CACHE/models--NAME/snapshots/. They lead to the
/// repository's blobs, and from there perhaps to a store that all repositories share.
bool isBlobOfSnapshot(const fs::path& path, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path();
    if (folder.filename() != "snapshots" || repository.filename().string().find("--") == std::string::npos) continue;
    const fs::path store = repository.parent_path() / "blobs";
    std::error_code ignored;
    return liesIn(path, repository / "blobs") ||
           (liesIn(path, store) && fs::exists(store / ".huggingface-shared-blobs", ignored));
  }
  return false;
}

Constant fromTypedField(const TensorType& type, const ::onnx::TensorProto& tensor) {
  if (isNarrow(type.element) || type.element == DataType::F16) {  // Each number holds raw bits.
    const TensorType raw{type.elementSize() == 2 ? DataType::U16 : DataType::U8, {tensor.int32_data_size()}};
    return constantFromRawBytes(type, Constant::of(raw, tensor.int32_data()).evaluate());
  }
  switch (type.element) {
    case DataType::F32: return Constant::of(type, tensor.float_data());

    case DataType::F64: return Constant::of(type, tensor.double_data());
    case DataType::S64: return Constant::of(type, tensor.int64_data());
    case DataType::U32:
    case DataType::U64: return Constant::of(type, tensor.uint64_data());
    default: return Constant::of(type, tensor.int32_data());
  }
}

Constant constantFrom(const TensorType& type, const ModelBytes& raw) {
  // Data of the wrong size is refused at once.
  if (!raw.isInFile() || std::cmp_not_equal(raw.size(), type.info().sizeInBytes()))
    return constantFromRawBytes(type, raw.read());
  return Constant::deferred(type, [type, raw] { return constantFromRawBytes(type, raw.read()).evaluate(); });
}

}  // namespace

Constant constantFromRawBytes(const TensorType& type, const Bytes& bytes) {
  if (type.element != DataType::BOOL && popef::sizeInBits(type.element) >= 8) return {type, bytes};
  if (const int64_t size = type.info().sizeInBytes(); std::cmp_not_equal(bytes.size(), size)) {
    fail("{} takes {} bytes, but its data has {}", toString(type), size, bytes.size());
  }
  const auto unpacked = popef::io::allocate(type.bytes());
  unpackElements(type, bytes.data(), unpacked.get());
  return {type, Bytes(unpacked, type.bytes())};
}

Constant TensorReader::read(const ::onnx::TensorProto& tensor, const std::optional<ModelBytes>& rawData) {
  const TensorType type{elementTypeOf(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}};
  checkType(type);
  if (tensor.has_segment()) fail("tensors in segments are not supported");
  if (tensor.data_location() == ::onnx::TensorProto::EXTERNAL) return constantFrom(type, externalDataOf(tensor));
  if (rawData) return constantFrom(type, *rawData);
  if (!tensor.has_raw_data()) return fromTypedField(type, tensor);
  return constantFromRawBytes(type, Bytes::copyOf(tensor.raw_data().data(), tensor.raw_data().size()));
}

ModelBytes TensorReader::externalDataOf(const ::onnx::TensorProto& tensor) {
  const TensorType type{elementTypeOf(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}};
  checkType(type);
  return findExternal(tensor, type.info().sizeInBytes());
}

std::optional<StringArray> stringsIn(const ::onnx::TensorProto& tensor) {
  if (tensor.data_type() != ::onnx::TensorProto::STRING) return std::nullopt;
  return StringArray{{tensor.dims().begin(), tensor.dims().end()},
                     {tensor.string_data().begin(), tensor.string_data().end()}};
}

Constant TensorReader::read(const ::onnx::SparseTensorProto& tensor) {
  constexpr int64_t kMaxDenseBytes = int64_t{1} << 31;
  for (const ::onnx::TensorProto* part : {&tensor.values(), &tensor.indices()}) {
    if (part->data_location() == ::onnx::TensorProto::EXTERNAL)
      fail("a sparse tensor with external data is not supported");
  }
  const Constant values = read(tensor.values());
  const TensorType type{values.type().element, {tensor.dims().begin(), tensor.dims().end()}};
  checkType(type);
  if (type.bytes() > kMaxDenseBytes)
    fail("a sparse tensor of {} is past the limit of {} bytes", toString(type), kMaxDenseBytes);
  const auto dense = popef::io::allocate(type.bytes());
  std::fill_n(dense.get(), type.bytes(), std::byte{0});
  const int64_t count = values.type().count();
  if (count == 0) return {type, Bytes(dense, type.bytes())};

  // An index is one position in the flat tensor, or a coordinate for each axis.
  const Constant indices = read(tensor.indices());
  const Shape extents = indices.type().rank() == 1 ? Shape{type.count()} : type.shape.numbers();
  if (!isInteger(indices.type().element) || indices.type().count() != count * std::ssize(extents))
    fail("a sparse tensor has {} values, but indices of {}", count, toString(indices.type()));
  const Shape coordinates = indices.values<int64_t>();
  const Bytes source = values.evaluate();
  auto coordinate = coordinates.begin();
  for (int64_t index = 0; index < count; ++index) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      if (*coordinate < 0 || *coordinate >= extent) fail("a sparse tensor's index {} is out of range", *coordinate);
      position = position * extent + *coordinate++;
    }
    std::copy_n(source.data() + index * type.elementSize(), type.elementSize(),
                dense.get() + position * type.elementSize());
  }
  return {type, Bytes(dense, type.bytes())};
}

ModelBytes TensorReader::findExternal(const ::onnx::TensorProto& tensor, uint64_t size) {
  std::string location;
  uint64_t offset = 0;
  for (const ::onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    const auto number = parseNumber<uint64_t>(entry.value());
    if (!number)
      fail("the {} of its external data is '{}', which is not a number of bytes", entry.key(), entry.value());
    if (entry.key() == "offset") offset = *number;
    // Some writers give a length of 0 where they mean none.
    if (entry.key() == "length" && *number != size && *number != 0)
      fail("it takes {} bytes, but its external data has {}", size, *number);
  }
  const ModelBytes& file = openExternal(location);
  if (offset > file.size() || size > file.size() - offset) {
    fail("external data '{}' is truncated: it has {} bytes, and {} are needed from byte {}", location, file.size(),
         size, offset);
  }
  return file.slice(offset, size);
}

const ModelBytes& TensorReader::openExternal(const std::string& location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  if (location.empty() || location.find('\0') != std::string::npos) fail("its external data has no valid location");
  if (!modelPath_)
    fail("external data '{}' lies beside the model, so give the model's path and not its bytes", location);

  // A model from elsewhere must not be able to copy any readable file into the archive.
  const auto failAsOutside = [&] { fail("external data '{}' lies outside the model's folder", location); };
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..") failAsOutside();

  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(*modelPath_, error).parent_path(), error);
  // The model and its data alike may be links into one other folder.
  const fs::path linkedFolder = fs::canonical(*modelPath_, error).parent_path();
  const fs::path path = fs::canonical(folder / relative, error);
  if (error) fail("external data '{}' is missing from '{}': {}", location, folder.string(), error.message());
  if (!liesIn(path, folder) && !liesIn(path, linkedFolder) && !isBlobOfSnapshot(path, folder)) failAsOutside();

  const ModelBytes file = ModelBytes::ofFile(path, &model_);
  if (file.isGitLfsPointer()) fail("external data '{}': {}", location, popef::io::kGitLfsAdvice);
  return files_[location] = file;
}

}  // namespace poprt::compiler::onnx
