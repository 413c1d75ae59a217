#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "popef/io/bytes.hpp"
#include "runtime/program/primitives.hpp"

namespace poprt::compiler::inline ir {

// The graph is made of the same types and primitives as the program that it becomes.
using namespace program;  // NOLINT(google-build-using-namespace)
using popef::io::Bytes;

/// An immutable tensor. Copies share one flat block of bytes, or one recipe for making it.
class Constant {
 public:
  Constant(TensorType type, Bytes bytes);

  /// Converts the values to the type's elements.
  template <typename Values = std::initializer_list<double>>
  static Constant of(const TensorType& type, const Values& values) {
    checkType(type);
    if (std::ssize(values) != type.count()) fail("{} cannot hold {} values", toString(type), std::size(values));
    const auto data = popef::io::allocate(type.bytes());
    withStoredType(type.element, [&]<typename T>() {
      for (T* element = reinterpret_cast<T*>(data.get()); const auto value : values) *element++ = static_cast<T>(value);
    });
    return {type, {data, static_cast<std::size_t>(type.bytes())}};
  }

  using Recipe = std::function<Bytes()>;

  /// The bytes that `recipe` gives, aligned for their type. It is followed at once if they are few.
  static Constant deferred(const TensorType& type, Recipe recipe);

  /// The result of a primitive. A large one stays a recipe, so that compiling holds only one of them at a time.
  static Constant fold(const std::string& nodeName, const Primitive& primitive, std::vector<Constant> operands);

  const TensorType& type() const { return type_; }

  /// The same for copies of one constant, for as long as it lives.
  using Key = std::pair<const void*, std::string>;
  Key key() const { return {recipe_ ? static_cast<const void*>(recipe_.get()) : bytes_.data(), toString(type_)}; }

  /// The bytes, aligned for their type. A recipe is followed anew each time.
  Bytes evaluate() const;

  /// The elements, converted to T.
  template <typename T>
  std::vector<T> values() const {
    const Bytes bytes = evaluate();
    return withStoredType(type_.element, [&]<typename Element>() {
      return std::vector<T>(bytes.as<Element>().begin(), bytes.as<Element>().end());
    });
  }

 private:
  Constant() = default;

  TensorType type_;
  Bytes bytes_;
  std::shared_ptr<const Recipe> recipe_;
  int recipeSteps_ = 0;
};

}  // namespace poprt::compiler::inline ir
