#include "poprt/runtime/signature.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::runtime::detail {
namespace {

template <typename Views>
auto matchViews(std::string_view role, const std::vector<DataDesc>& expected, const Views& given, bool strict) {
  const auto names = [&] { return join(expected, ", ", [](const DataDesc& desc) { return inQuotes(desc.name); }); };
  for (const auto& [name, view] : given) {
    if (strict && std::ranges::find(expected, name, &DataDesc::name) == expected.end()) {
      fail("unknown {} '{}'; the model has {}", role, name, expected.empty() ? "none" : names());
    }
  }

  std::vector<decltype(Views::mapped_type::data)> buffers;
  buffers.reserve(expected.size());
  for (const DataDesc& desc : expected) {
    const auto found = given.find(desc.name);
    if (found == given.end()) fail("{} '{}' is missing; a request must name {}", role, desc.name, names());
    const auto [data, size] = found->second;
    if (std::cmp_less(size, desc.sizeInBytes) || (strict && std::cmp_greater(size, desc.sizeInBytes))) {
      fail("{} '{}' has {} bytes, but {} takes {}", role, desc.name, size,
           toString(popef::TensorInfo(desc.dataType, desc.shape)), desc.sizeInBytes);
    }
    if (data == nullptr && desc.sizeInBytes > 0) fail("{} '{}' is a null pointer", role, desc.name);
    buffers.push_back(data);
  }
  return buffers;
}

}  // namespace

Signature::Signature(const popef::Metadata& metadata, bool strict) : strict_(strict) {
  for (const popef::Anchor& anchor : metadata.anchors()) {
    const popef::TensorInfo& info = anchor.tensorInfo();
    const DataDesc desc(anchor.name(), info.sizeInBytes(), info.shape(), info.dataType());
    if (anchor.type() == popef::TensorType::INPUT) inputs_.push_back(desc);
    if (anchor.type() == popef::TensorType::OUTPUT) outputs_.push_back(desc);
  }
}

Request Signature::match(const InputMemoryView& inputs, const OutputMemoryView& outputs) const {
  return {matchViews("input", inputs_, inputs, strict_), matchViews("output", outputs_, outputs, strict_)};
}

}  // namespace poprt::runtime::detail
