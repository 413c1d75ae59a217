// docs/archive-format.md specifies the parts.
#include "poprt/runtime/host_value.hpp"

#include <algorithm>
#include <bit>

#include "runtime/base/text.hpp"
#include "runtime/program/strings.hpp"

namespace poprt::runtime {
namespace {

using popef::DataType;
using popef::ValueInfo;
using program::Shape;
using program::StringSpan;

HostTensor tensorOf(DataType type, Shape shape, std::string_view bytes) {
  return HostTensor::copyOf({{type, std::move(shape)}, {bytes.data(), bytes.size()}});
}

std::string_view bytesOf(const HostTensor& tensor) {
  return {static_cast<const char*>(tensor.memory.data.get()), tensor.memory.dataSizeBytes};
}

const Shape& shapeOf(const AnyTensor& tensor) {
  const auto* numbers = std::get_if<HostTensor>(&tensor);
  return numbers != nullptr ? numbers->shape() : std::get<HostStrings>(tensor).shape;
}

DataType storedTypeOf(DataType type) { return type == DataType::STRING ? DataType::S64 : type; }

void expectShape(const Shape& declared, const Shape& given) {
  const auto suits = [](int64_t wanted, int64_t size) { return wanted == -1 || wanted == size; };
  if (!std::ranges::equal(declared, given, suits))
    fail("it holds a tensor of {}, but the model takes {}", program::toString(given), program::toString(declared));
}

class PartSplitter {
 public:
  PartSplitter(const ValueInfo& info, OutputTensors& parts) : info_(info), parts_(parts) {}

  void split(const HostValue& value) {
    const bool isAbsent = info_.isOptional && std::holds_alternative<std::monostate>(value);
    if (info_.isMap()) {
      addWhole("keys", as<HostMap>(value).keys, info_.keyType);
      addWhole("elements", as<HostMap>(value).values, info_.dataType);
    } else if (info_.kind == ValueInfo::Kind::SEQUENCE) {
      addJoined(isAbsent ? HostSequence() : as<HostSequence>(value));
      if (info_.isOptional)
        parts_[info_.part("present")] = tensorOf(DataType::BOOL, {}, std::string(1, isAbsent ? 0 : 1));
    } else if (info_.isOptional) {
      addJoined(isAbsent ? HostSequence() : HostSequence{asTensor(value)});
    } else if (info_.hasStrings()) {
      addWhole("elements", asTensor(value), info_.dataType);
    } else {
      parts_[info_.name] = as<HostTensor>(value);
    }
    if (info_.hasStrings()) parts_[info_.part("text")] = tensorOf(DataType::U8, {std::ssize(text_)}, text_);
  }

 private:
  template <typename T>
  const T& as(const HostValue& value) const {
    if (!std::holds_alternative<T>(value)) fail("it is not a {}", typeNameOf(info_));
    return std::get<T>(value);
  }

  AnyTensor asTensor(const HostValue& value) const {
    return info_.hasStrings() ? AnyTensor(as<HostStrings>(value)) : as<HostTensor>(value);
  }

  void appendElements(const AnyTensor& tensor, DataType type, std::string& elements) {
    const auto* strings = std::get_if<HostStrings>(&tensor);
    const DataType given = strings != nullptr ? DataType::STRING : std::get<HostTensor>(tensor).info.dataType();
    if (given != type || (strings == nullptr && type == DataType::STRING))
      fail("it holds {}, but the model takes {}", toString(given), typeNameOf(info_));
    program::checkShape(shapeOf(tensor));
    if (strings == nullptr) return void(elements += bytesOf(HostTensor::copyOf(std::get<HostTensor>(tensor))));
    if (program::product(strings->shape) != std::ssize(strings->strings))
      fail("{} strings do not have the shape {}", strings->strings.size(), program::toString(strings->shape));
    for (const std::string& string : strings->strings) {
      const StringSpan span = StringSpan::append(text_, string);
      elements.append(reinterpret_cast<const char*>(&span), sizeof(span));
    }
  }

  void addWhole(const char* role, const AnyTensor& tensor, DataType type) {
    const std::optional<Shape> declared = info_.isMap() ? Shape{-1} : info_.shape;
    if (declared) expectShape(*declared, shapeOf(tensor));
    std::string elements;
    appendElements(tensor, type, elements);
    parts_[info_.part(role)] = tensorOf(storedTypeOf(type), shapeOf(tensor), elements);
  }

  void addJoined(const HostSequence& items) {
    const Shape declared = info_.shape.value_or(Shape());
    std::string elements;
    Shape shapes;
    int64_t count = 0;
    for (const AnyTensor& item : items) {
      appendElements(item, info_.dataType, elements);
      expectShape(declared, shapeOf(item));
      std::ranges::copy(shapeOf(item), std::back_inserter(shapes));
      count += program::product(shapeOf(item));
    }
    parts_[info_.part("elements")] = tensorOf(storedTypeOf(info_.dataType), {count}, elements);
    parts_[info_.part("shapes")] = HostTensor::copyOf({{std::ssize(items), std::ssize(declared)}, shapes});
  }

  const ValueInfo& info_;
  OutputTensors& parts_;
  std::string text_;
};

class PartJoiner {
 public:
  PartJoiner(const ValueInfo& info, const OutputTensors& parts) : info_(info), parts_(parts) {}

  HostValue join() const {
    if (!info_.hasParts()) return find(info_.name);
    if (info_.isMap()) return HostMap{whole("keys", info_.keyType), whole("elements", info_.dataType)};
    if (info_.kind == ValueInfo::Kind::SEQUENCE) {
      const bool isAbsent = info_.isOptional && bytesOf(part("present")) == std::string(1, 0);
      return isAbsent ? HostValue() : items();
    }
    const HostSequence held = info_.isOptional ? items() : HostSequence{whole("elements", info_.dataType)};
    return held.empty() ? HostValue() : std::visit([](const auto& tensor) { return HostValue(tensor); }, held.front());
  }

 private:
  const HostTensor& find(const std::string& name) const {
    const auto found = parts_.find(name);
    if (found == parts_.end()) fail("tensor '{}' is missing", name);
    return found->second;
  }
  const HostTensor& part(const char* role) const { return find(info_.part(role)); }

  AnyTensor asType(const HostTensor& elements, DataType type) const {
    if (type != DataType::STRING) return elements;
    const std::string_view text = bytesOf(part("text"));
    HostStrings result{elements.shape()};
    for (const int64_t bits : elements.toVector<int64_t>())
      result.strings.emplace_back(std::bit_cast<StringSpan>(bits).in(text));
    return result;
  }

  AnyTensor whole(const char* role, DataType type) const { return asType(part(role), type); }

  HostSequence items() const {
    const HostTensor& shapes = part("shapes");
    if (shapes.shape().size() != 2) fail("{} is not a table of shapes", toString(shapes.info));
    const int64_t rank = shapes.shape()[1];
    std::string_view rest = bytesOf(part("elements"));
    HostSequence result;
    for (int64_t item = 0; item < shapes.shape()[0]; ++item) {
      const int64_t* const sizes = shapes.data<int64_t>() + item * rank;
      const popef::TensorInfo type(storedTypeOf(info_.dataType), {sizes, sizes + rank});
      const std::string_view bytes = rest.substr(0, type.sizeInBytes());
      result.push_back(asType(tensorOf(type.dataType(), type.shape(), bytes), info_.dataType));
      rest.remove_prefix(bytes.size());
    }
    return result;
  }

  const ValueInfo& info_;
  const OutputTensors& parts_;
};

}  // namespace

OutputTensors splitIntoParts(const std::vector<ValueInfo>& inputs, const HostValues& values) {
  const auto names = [&] { return join(inputs, ", ", [](const ValueInfo& input) { return inQuotes(input.name); }); };
  const auto isGiven = [&](const ValueInfo& input) { return values.contains(input.name); };
  if (std::ranges::count_if(inputs, isGiven) < std::ssize(values)) {
    for (const auto& [name, value] : values) {
      if (std::ranges::count(inputs, name, &ValueInfo::name) == 0)
        fail("unknown input '{}'; the model has {}", name, names());
    }
  }
  OutputTensors parts;
  const HostValue absent;
  for (const ValueInfo& input : inputs) {
    if (!isGiven(input) && !input.isOptional)
      fail("input '{}' is missing; a request must name {}", input.name, names());
    withContext([&] { return "input " + inQuotes(input.name); },
                [&] { PartSplitter(input, parts).split(isGiven(input) ? values.at(input.name) : absent); });
  }
  return parts;
}

HostValue joinParts(const ValueInfo& output, const OutputTensors& parts) {
  return withContext([&] { return "output " + inQuotes(output.name); },
                     [&] { return PartJoiner(output, parts).join(); });
}

}  // namespace poprt::runtime
