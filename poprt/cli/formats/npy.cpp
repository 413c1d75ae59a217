#include "poprt/cli/formats/npy.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "popef/io/input_file.hpp"
#include "poprt/cli/formats/python_literal.hpp"
#include "runtime/base/integers.hpp"
#include "runtime/base/text.hpp"
#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::cli::formats {
namespace {

using popef::DataType;
using popef::io::Bytes;
using program::Shape;

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DataType type;
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {"b1", DataType::BOOL},
    {"i1", DataType::S8},
    {"i2", DataType::S16},
    {"i4", DataType::S32},
    {"i8", DataType::S64},
    {"u1", DataType::U8},
    {"u2", DataType::U16},
    {"u4", DataType::U32},
    {"u8", DataType::U64},
    {"f2", DataType::F16},
    {"f4", DataType::F32},
    {"f8", DataType::F64},
});

struct Header {
  program::TensorType type;
  bool bigEndian;
  bool fortranOrder;
};

Header parseHeader(std::string_view text) {
  const Literal fields = parseLiteral(text);
  const Literal& descr = fields.at("descr");
  if (descr.kind != Literal::Kind::kWord) fail("arrays of records are not supported");
  std::string_view code = descr.text;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (known == kTypeCodes.end()) fail("element type '{}' is not a real number or a bool", descr.text);

  const std::string& order = fields.at("fortran_order").text;
  if (order != "True" && order != "False") fail("fortran_order is neither True nor False");
  Header header{{known->type}, descr.text.starts_with('>'), order == "True"};
  if (fields.at("shape").kind != Literal::Kind::kList) fail("the shape is not a tuple");
  for (const Literal& item : fields.at("shape").items) {
    std::string_view digits = item.text;
    if (digits.ends_with('L')) digits.remove_suffix(1);  // As Python 2 wrote them.
    const auto size = parseNumber<int64_t>(digits);
    if (!size) fail("'{}' is not a size", item.text);
    header.type.shape.push_back(*size);
  }
  program::checkShape(header.type.shape);
  return header;
}

/// Both conversions are one strided copy of bytes, whose last axis runs through an element.
Bytes toNativeOrder(const Header& header, const Bytes& data) {
  const int64_t size = header.type.elementSize();
  const Shape& shape = header.type.shape;
  Shape strides = program::stridesOf(header.fortranOrder ? Shape(shape.rbegin(), shape.rend()) : shape);
  if (header.fortranOrder) std::ranges::reverse(strides);
  for (int64_t& stride : strides) stride *= size;
  program::View view{shape, strides};
  view.shape.push_back(size);
  view.strides.push_back(header.bigEndian ? -1 : 1);
  view.offset = header.bigEndian ? size - 1 : 0;
  if (view.isWhole(header.type.bytes())) return data;
  const program::TensorType bytes{DataType::U8, {header.type.bytes()}};
  return kernels::evaluate(program::Copy{view.coalesced()}, {&bytes, 1}, {&data, 1});
}

}  // namespace

Array parseNpy(const Bytes& file) {
  if (file.size() == 0) fail("it is empty");
  if (popef::io::isGitLfsPointer(file)) fail("{}", popef::io::kGitLfsAdvice);
  if (file.text().starts_with("PK")) fail("it is a .npz or another zip file; save each array with numpy.save");
  if (!file.text().starts_with(kMagic)) fail("it is not a .npy file");

  std::size_t position = kMagic.size();
  const auto take = [&](std::size_t size) {
    if (size > file.size() - position) fail("it is truncated after {} bytes", file.size());
    return file.slice(std::exchange(position, position + size), size);
  };
  const auto version = static_cast<int>(*take(2).data());
  if (version < 1 || version > 3) fail(".npy version {} is not supported", version);
  const Bytes lengthField = take(version == 1 ? 2 : 4);
  uint32_t headerLength = 0;
  std::memcpy(&headerLength, lengthField.data(), lengthField.size());
  const Bytes headerText = take(headerLength);
  const Header header = withContext([] { return "in its header"; }, [&] { return parseHeader(headerText.text()); });
  const Bytes data = take(header.type.bytes());
  if (position != file.size())
    fail("it has {} bytes more than {} takes", file.size() - position, toString(header.type));
  return {header.type.info(), toNativeOrder(header, data)};
}

Array readNpy(const std::string& path) {
  const Bytes file = popef::io::InputFile(path).read();
  return withContext([&] { return "cannot read " + inQuotes(path); }, [&] { return parseNpy(file); });
}

void writeNpy(const Array& array, std::ostream& out) {
  const auto* known = std::ranges::find(kTypeCodes, array.info.dataType(), &TypeCode::type);
  if (known == kTypeCodes.end()) fail("NumPy has no type for {}", toString(array.info));
  const Shape& shape = array.info.shape();
  std::string header = formatted(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", known->code.ends_with('1') ? '|' : '<',
      known->code, join(shape, ", ", [](int64_t size) { return std::to_string(size); }), shape.size() == 1 ? "," : "");
  // Spaces and a newline bring the data to a multiple of 64.
  constexpr int64_t kPrefixBytes = kMagic.size() + 4;
  header.resize(roundUp(kPrefixBytes + std::ssize(header) + 1, 64) - kPrefixBytes, ' ');
  header.back() = '\n';
  const std::string versionAndLength = {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  out << kMagic << versionAndLength << header << array.data.text();
}

popef::TensorInfo asStoredInNpy(const popef::TensorInfo& info) {
  if (!program::isNarrow(info.dataType())) return info;
  const int bits = popef::sizeInBits(info.dataType());
  return {bits == 16 ? DataType::U16 : DataType::U8, bits < 8 ? Shape{info.sizeInBytes()} : info.shape()};
}

}  // namespace poprt::cli::formats
