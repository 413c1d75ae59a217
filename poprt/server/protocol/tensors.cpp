#include "poprt/server/protocol/tensors.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/base/text.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::server {
namespace {

using popef::DataType;
using runtime::HostStrings;
using runtime::HostTensor;
using Element = TensorBuilder::Element;

constexpr auto kTypeNames = std::to_array<std::pair<DataType, std::string_view>>({{DataType::BOOL, "BOOL"},
                                                                                  {DataType::U8, "UINT8"},
                                                                                  {DataType::U16, "UINT16"},
                                                                                  {DataType::U32, "UINT32"},
                                                                                  {DataType::U64, "UINT64"},
                                                                                  {DataType::S8, "INT8"},
                                                                                  {DataType::S16, "INT16"},
                                                                                  {DataType::S32, "INT32"},
                                                                                  {DataType::S64, "INT64"},
                                                                                  {DataType::F16, "FP16"},
                                                                                  {DataType::F32, "FP32"},
                                                                                  {DataType::F64, "FP64"},
                                                                                  {DataType::BF16, "BF16"},
                                                                                  {DataType::STRING, "BYTES"}});

/// An empty string takes 4 bytes in a request and 40 in memory, so the body's limit alone would not bound them.
constexpr int64_t kMostStrings = 1 << 22;

template <typename T>
std::optional<T> asInteger(const Element& element) {
  const auto ifInRange = [](auto number) {
    return std::in_range<T>(number) ? std::optional(static_cast<T>(number)) : std::nullopt;
  };
  if (const auto* number = std::get_if<int64_t>(&element)) return ifInRange(*number);
  if (const auto* number = std::get_if<uint64_t>(&element)) return ifInRange(*number);
  // Some clients write 3.0 for 3. From 2^53 on, the digits that they wrote may have been lost.
  const auto* number = std::get_if<double>(&element);
  if (number == nullptr || std::abs(*number) >= 0x1p53 || *number != std::trunc(*number)) return std::nullopt;
  return ifInRange(static_cast<int64_t>(*number));
}

std::optional<double> asReal(const Element& element) {
  if (const auto* number = std::get_if<double>(&element)) return *number;
  if (const auto* number = std::get_if<int64_t>(&element)) return static_cast<double>(*number);
  if (const auto* number = std::get_if<uint64_t>(&element)) return static_cast<double>(*number);
  const auto* text = std::get_if<std::string_view>(&element);
  if (text == nullptr || (*text != "NaN" && *text != "Infinity" && *text != "-Infinity")) return std::nullopt;
  return parseNumber<double>(*text);
}

template <typename T>
std::optional<T> convert(const Element& element) {
  if constexpr (std::is_same_v<T, bool>) {
    if (const auto* truth = std::get_if<bool>(&element)) return *truth;
    const std::optional<uint8_t> number = asInteger<uint8_t>(element);
    return number && *number <= 1 ? std::optional(*number == 1) : std::nullopt;
  } else if constexpr (std::is_integral_v<T>) {
    return asInteger<T>(element);
  } else {
    const std::optional<double> real = asReal(element);
    if (!real || std::isinf(static_cast<double>(static_cast<T>(*real))) != std::isinf(*real)) return std::nullopt;
    return static_cast<T>(*real);
  }
}

std::vector<std::string> stringsIn(std::string_view bytes, int64_t count) {
  std::vector<std::string> strings;
  while (std::ssize(strings) < count) {
    uint32_t length = 0;
    if (bytes.size() < sizeof(length)) fail("its bytes end after {} of {} strings", strings.size(), count);
    std::memcpy(&length, bytes.data(), sizeof(length));
    bytes.remove_prefix(sizeof(length));
    if (length > bytes.size())
      fail("string {} has a length of {}, but {} bytes remain", strings.size(), length, bytes.size());
    strings.emplace_back(bytes.substr(0, length));
    bytes.remove_prefix(length);
  }
  if (!bytes.empty()) fail("{} bytes remain after its {} strings", bytes.size(), count);
  return strings;
}

}  // namespace

std::optional<std::string_view> protocolNameOf(DataType type) {
  const auto found = std::ranges::find_if(kTypeNames, [&](const auto& entry) { return entry.first == type; });
  return found == kTypeNames.end() ? std::nullopt : std::optional(found->second);
}

popef::TensorInfo tensorInfoOf(std::string_view datatype, const Shape& shape) {
  const auto found = std::ranges::find_if(kTypeNames, [&](const auto& entry) { return entry.second == datatype; });
  if (found == kTypeNames.end())
    fail("unknown datatype '{}'; the protocol has {}", datatype,
         join(kTypeNames, ", ", [](const auto& entry) { return entry.second; }));
  program::checkShape(shape);
  if (found->first == DataType::STRING && program::product(shape) > kMostStrings)
    fail("it has more than {} strings", kMostStrings);
  return {found->first, shape};
}

popef::TensorInfo infoOf(const runtime::AnyTensor& tensor) {
  const auto* numbers = std::get_if<HostTensor>(&tensor);
  return numbers != nullptr ? numbers->info : popef::TensorInfo(DataType::STRING, std::get<HostStrings>(tensor).shape);
}

runtime::AnyTensor fromRawBytes(const popef::TensorInfo& info, std::string_view bytes,
                                const std::shared_ptr<const void>& owner) {
  if (info.dataType() == DataType::STRING) return HostStrings{info.shape(), stringsIn(bytes, info.numElements())};
  if (std::ssize(bytes) != info.sizeInBytes())
    fail("it has {} bytes, but {} takes {}", bytes.size(), toString(info), info.sizeInBytes());
  HostTensor tensor{info};
  tensor.memory.dataSizeBytes = bytes.size();
  tensor.memory.data = {owner, const_cast<char*>(bytes.data())};  // A runner only reads its inputs.
  return tensor;
}

void appendRawBytes(const runtime::AnyTensor& tensor, std::string& bytes) {
  if (const auto* numbers = std::get_if<HostTensor>(&tensor)) {
    bytes += std::string_view(static_cast<const char*>(numbers->memory.data.get()), numbers->memory.dataSizeBytes);
    return;
  }
  for (const std::string& string : std::get<HostStrings>(tensor).strings) {
    const auto length = static_cast<uint32_t>(string.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(string);
  }
}

std::size_t bytesIn(const runtime::AnyTensor& tensor) {
  if (const auto* numbers = std::get_if<HostTensor>(&tensor)) return numbers->memory.dataSizeBytes;
  std::size_t sum = 0;
  for (const std::string& string : std::get<HostStrings>(tensor).strings) sum += sizeof(std::string) + string.size();
  return sum;
}

TensorBuilder::TensorBuilder(popef::TensorInfo info, std::size_t count) : type_(info.dataType()) {
  if (std::cmp_not_equal(count, info.numElements()))
    fail("it has {} elements, but the shape {} takes {}", count, program::toString(info.shape()), info.numElements());
  if (type_ == DataType::STRING) {
    tensor_ = HostStrings{info.shape()};
  } else {
    const runtime::TensorMemory memory(info.sizeInBytes());
    tensor_ = HostTensor{std::move(info), memory};
  }
}

void TensorBuilder::add(const Element& element) {
  const auto expect = [&](bool suits) {
    if (!suits) fail("element {} is not a value of {}", added_, *protocolNameOf(type_));
  };
  const auto store = [&]<typename T>(T value) {
    static_cast<T*>(std::get<HostTensor>(tensor_).memory.data.get())[added_] = value;
  };
  if (type_ == DataType::STRING) {
    expect(std::holds_alternative<std::string_view>(element));
    std::get<HostStrings>(tensor_).strings.emplace_back(std::get<std::string_view>(element));
  } else if (type_ == DataType::BF16) {
    const std::optional<float> value = convert<float>(element);
    expect(value.has_value());
    store(program::encodeNarrow(type_, *value));
  } else {
    program::withStoredType(type_, [&]<typename T>() {
      const std::optional<T> value = convert<T>(element);
      expect(value.has_value());
      store(*value);
    });
  }
  ++added_;
}

}  // namespace poprt::server
