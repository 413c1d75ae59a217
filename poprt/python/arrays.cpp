// NumPy's own API makes and reads an array in a fraction of the time of the buffer protocol, and has object arrays.
#include "poprt/python/arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <format>
#include <span>

namespace poprt::python {
namespace {

using popef::DataType;
using runtime::AnyTensor;
using runtime::HostStrings;
using runtime::HostTensor;

nb::object checked(void* newReference) {
  if (newReference == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(newReference));
}

PyArrayObject* asArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
PyArray_Descr* asDescr(nb::handle type) { return reinterpret_cast<PyArray_Descr*>(type.ptr()); }

std::vector<int64_t> shapeOf(nb::handle array) {
  return {PyArray_DIMS(asArray(array)), PyArray_DIMS(asArray(array)) + PyArray_NDIM(asArray(array))};
}

template <typename T>
std::span<T> elementsOf(nb::handle array) {
  return {static_cast<T*>(PyArray_DATA(asArray(array))), static_cast<std::size_t>(PyArray_SIZE(asArray(array)))};
}

nb::object contiguousArray(nb::handle object, nb::handle type) {
  constexpr int kFlags = NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST;
  return checked(PyArray_FromAny(object.ptr(), asDescr(type.inc_ref()), 0, 0, kFlags, nullptr));
}

nb::object newArray(nb::handle type, const std::vector<int64_t>& shape, void* data = nullptr) {
  return checked(PyArray_NewFromDescr(&PyArray_Type, asDescr(type.inc_ref()), static_cast<int>(shape.size()),
                                      shape.data(), nullptr, data, data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

/// Its error is one of C++, so that the caller can add the input's name.
nb::object convertedTo(nb::handle type, nb::handle numbers) try {
  return nb::module_::import_("poprt._types").attr("array_of")(numbers, type);
} catch (const nb::python_error& error) {
  if (!error.matches(nb::module_::import_("poprt.errors").attr("Error"))) throw;
  throw Error(textOf(nb::str(error.value())));
}

// NumPy gives each element of fewer than 8 bits a byte. ONNX packs them, with the first in the lowest bits.

HostTensor packBits(nb::handle array, const popef::TensorInfo& info) {
  const int bits = sizeInBits(info.dataType());
  HostTensor tensor{info, runtime::TensorMemory(info.sizeInBytes())};
  auto* const packed = static_cast<uint8_t*>(tensor.memory.data.get());
  for (int64_t bit = 0; const uint8_t element : elementsOf<uint8_t>(array)) {
    packed[bit / 8] |= (element & ((1 << bits) - 1)) << bit % 8;
    bit += bits;
  }
  return tensor;
}

nb::object unpackBits(const HostTensor& tensor) {
  const int bits = sizeInBits(tensor.info.dataType());
  const nb::object array = newArray(numPyTypeOf(tensor.info.dataType()), tensor.shape());
  const auto* const packed = static_cast<const uint8_t*>(tensor.memory.data.get());
  for (int64_t bit = 0; uint8_t& element : elementsOf<uint8_t>(array)) {
    element = packed[bit / 8] >> bit % 8 & ((1 << bits) - 1);
    bit += bits;
  }
  return array;
}

HostStrings stringsFrom(nb::handle object) {
  const nb::object array = contiguousArray(object, numPyTypeOf(DataType::STRING));
  HostStrings result{shapeOf(array)};
  for (PyObject* const item : elementsOf<PyObject*>(array)) {
    // A column of pandas has NaN or None where a category is missing. ONNX Runtime takes their texts.
    const bool isText = PyUnicode_Check(item) || PyBytes_Check(item);
    result.strings.push_back(textOf(isText ? nb::borrow(item) : nb::object(nb::str(nb::handle(item)))));
  }
  return result;
}

AnyTensor anyTensorFrom(nb::handle object, DataType type, Owners& owners) {
  if (type != DataType::STRING) return tensorFrom(object, type, owners);
  if (PyArray_Check(object.ptr()) && PyArray_ISNUMBER(asArray(object)))
    throw Error("it holds numbers, but the model takes strings");
  return stringsFrom(object);
}

nb::object objectArrayOf(const HostStrings& strings) {
  const nb::object array = newArray(numPyTypeOf(DataType::STRING), strings.shape);
  for (auto string = strings.strings.begin(); PyObject*& item : elementsOf<PyObject*>(array))
    Py_XDECREF(std::exchange(item, toPython(*string++).release().ptr()));
  return array;
}

nb::object arrayOf(const AnyTensor& tensor) {
  const auto* strings = std::get_if<HostStrings>(&tensor);
  return strings != nullptr ? objectArrayOf(*strings) : toPython(std::get<HostTensor>(tensor));
}

/// A dict, or a list of them.
nb::object dictsOf(const runtime::HostMap& map) {
  const nb::object values = arrayOf(map.values);
  const nb::list keys(checked(PyArray_ToList(asArray(arrayOf(map.keys)))));
  const nb::list items(checked(PyArray_ToList(asArray(checked(PyArray_Ravel(asArray(values), NPY_CORDER))))));
  const bool isOne = shapeOf(values).size() == 1;
  std::size_t item = 0;
  nb::list maps;
  for (int64_t left = isOne ? 1 : shapeOf(values)[0]; left > 0; --left) {
    nb::dict each;
    for (const nb::handle key : keys) each[key] = items[item++];
    maps.append(each);
  }
  return isOne ? nb::object(maps[0]) : maps;
}

}  // namespace

void importNumPy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::object numPyTypeOf(DataType type) {
  static std::array<nb::handle, static_cast<int>(DataType::S2) + 1> known;  // They are never released.
  nb::handle& found = known.at(static_cast<std::size_t>(type));
  if (!found.is_valid())
    found = nb::module_::import_("poprt._types").attr("numpy_type")(toString(type).c_str()).release();
  return nb::borrow(found);
}

HostTensor tensorFrom(nb::handle object, DataType type, Owners& owners) {
  const nb::object wanted = numPyTypeOf(type);
  const bool hasOwnType = PyArray_Check(object.ptr()) || PyArray_CheckScalar(object.ptr());
  if (hasOwnType) {
    const nb::object given = PyArray_Check(object.ptr())
                                 ? nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(asArray(object))))
                                 : object.attr("dtype");
    if (!given.is(wanted) && PyArray_CanCastTypeTo(asDescr(given), asDescr(wanted), NPY_EQUIV_CASTING) == 0)
      throw Error(std::format("it is {}, but the model takes {}", nb::str(given).c_str(), toString(type)));
  }
  const nb::object source = hasOwnType ? nb::borrow(object) : convertedTo(wanted, object);
  const nb::handle array = owners.emplace_back(contiguousArray(source, wanted));
  HostTensor tensor{{type, shapeOf(array)}};
  if (sizeInBits(type) < 8) return packBits(array, tensor.info);
  tensor.memory.dataSizeBytes = PyArray_NBYTES(asArray(array));
  tensor.memory.data = {std::shared_ptr<void>(), PyArray_DATA(asArray(array))};  // It owns nothing.
  return tensor;
}

runtime::HostValue valueFrom(nb::handle object, const popef::ValueInfo& info, Owners& owners) {
  if (object.is_none() && info.isOptional) return {};
  if (info.isMap()) {
    const bool isListOfOne = nb::isinstance<nb::list>(object) && nb::len(object) == 1;
    const nb::object map = isListOfOne ? nb::object(object[0]) : nb::borrow(object);
    if (!nb::isinstance<nb::dict>(map)) throw Error("it is not a dict, but the model takes a " + typeNameOf(info));
    return runtime::HostMap{anyTensorFrom(nb::borrow<nb::dict>(map).keys(), info.keyType, owners),
                            anyTensorFrom(nb::borrow<nb::dict>(map).values(), info.dataType, owners)};
  }
  if (info.kind == popef::ValueInfo::Kind::TENSOR)
    return std::visit([](auto&& tensor) { return runtime::HostValue(std::forward<decltype(tensor)>(tensor)); },
                      anyTensorFrom(object, info.dataType, owners));
  if (!nb::isinstance<nb::list>(object) && !nb::isinstance<nb::tuple>(object))
    throw Error("it is not a list, but the model takes a " + typeNameOf(info));
  runtime::HostSequence items;
  for (const nb::handle item : object) items.push_back(anyTensorFrom(item, info.dataType, owners));
  return items;
}

nb::object toPython(const HostTensor& tensor) {
  if (sizeInBits(tensor.info.dataType()) < 8) return unpackBits(tensor);
  const nb::object array = newArray(numPyTypeOf(tensor.info.dataType()), tensor.shape(), tensor.memory.data.get());
  if (!tensor.memory.data) return array;
  nb::capsule owner(new std::shared_ptr(tensor.memory.data),
                    [](void* memory) noexcept { delete static_cast<std::shared_ptr<void>*>(memory); });
  if (PyArray_SetBaseObject(asArray(array), owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

nb::object toPython(const runtime::HostValue& value) {
  if (const auto* tensor = std::get_if<HostTensor>(&value)) return toPython(*tensor);
  if (const auto* strings = std::get_if<HostStrings>(&value)) return objectArrayOf(*strings);
  if (const auto* map = std::get_if<runtime::HostMap>(&value)) return dictsOf(*map);
  if (std::holds_alternative<std::monostate>(value)) return nb::none();
  nb::list items;
  for (const AnyTensor& item : std::get<runtime::HostSequence>(value)) items.append(arrayOf(item));
  return items;
}

runtime::TensorMemoryView memoryOf(nb::handle object) {
  if (!PyArray_Check(object.ptr()) || !PyArray_IS_C_CONTIGUOUS(asArray(object)))
    throw Error("expected a contiguous array");
  return {PyArray_DATA(asArray(object)), static_cast<uint64_t>(PyArray_NBYTES(asArray(object)))};
}

}  // namespace poprt::python
