// The size of an axis, which may be open: an expression over the sizes of a request's inputs, and those that its data
// decides.
//
// Expressions are kept as polynomials whose variables are *atoms*: symbols, and the three operations that a polynomial
// cannot express. That form is canonical enough for the equalities that models rely on:
//
//   (batch * tokens * 384) / (batch * 12 * 32)  ==  tokens
//   ((height - 1) / 2 + 1 - 1) / 2 + 1          ==  (height + 3) / 4
//
// A Size has no `<` or `==`, because the answer may depend on the request. Code asks whether a fact is proven instead.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/fail.hpp"

namespace poprt::program {

/// Code that needs a number has met an open size. So whatever has not been written for open sizes refuses them.
class OpenSizeError : public Error {
 public:
  using Error::Error;
};

class Size {
 public:
  struct Atom;
  struct Term {
    std::vector<std::shared_ptr<const Atom>> factors;  // In falling order of their digests. A constant term has none.
    int64_t coefficient = 0;
  };

  Size(int64_t number = 0) : number_(number) {}

  /// Stands for any number from 0 on. Two symbols are the same if their indices are; the name is for messages.
  static Size symbol(int64_t index, std::string name = "");

  /// The sum of the terms, in any order.
  static Size sumOf(std::vector<Term> terms);

  bool isFixed() const { return terms_ == nullptr; }

  /// Throws an OpenSizeError unless the size is fixed.
  int64_t number() const {
    if (!isFixed()) refuse();
    return number_;
  }

  /// With the highest degree first, and none that is 0.
  std::vector<Term> terms() const;

  /// Null unless the size is one atom and nothing else.
  const Atom* asAtom() const;

 private:
  [[noreturn]] void refuse() const;

  int64_t number_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Size::Atom {
  enum class Kind {
    kSymbol,
    kQuotient,      // Of two operands, rounded down.
    kPositivePart,  // max(operand, 0), from which min and max are made.
    kBroadcast,     // The first of its operands that is not 1, or else 1.
  };

  Kind kind = Kind::kSymbol;
  std::vector<Size> operands;
  int64_t index = 0;  // Of a symbol.
  std::string name;

  /// A 128-bit hash of its structure, which is its identity. Expressions share their parts, so comparing two of them
  /// part by part could take exponential time.
  std::array<uint64_t, 2> digest{};
  int depth = 0;
  int64_t newestSymbol = -1;
  bool isNonNegative = true;
  double estimate = 0;
};

namespace detail {
Size addOpen(const Size& a, const Size& b);
Size multiplyOpen(const Size& a, const Size& b);
bool areTheSameOpen(const Size& a, const Size& b);
}  // namespace detail

// Arithmetic throws if it overflows. On fixed sizes it is inline, and allocates nothing.

inline Size operator+(const Size& a, const Size& b) {
  int64_t sum = 0;
  if (a.isFixed() && b.isFixed() && !__builtin_add_overflow(a.number(), b.number(), &sum)) return sum;
  return detail::addOpen(a, b);
}
inline Size operator*(const Size& a, const Size& b) {
  int64_t product = 0;
  if (a.isFixed() && b.isFixed() && !__builtin_mul_overflow(a.number(), b.number(), &product)) return product;
  return detail::multiplyOpen(a, b);
}
inline Size operator-(const Size& a) { return a * -1; }
inline Size operator-(const Size& a, const Size& b) { return a + -b; }

/// The divisor must be positive wherever the result matters. With any other, the quotient counts as 0.
Size floorDivide(const Size& dividend, const Size& divisor);
Size ceilDivide(const Size& dividend, const Size& divisor);

/// Nothing unless the dividend is a multiple of the divisor in every request.
std::optional<Size> divideExactly(const Size& dividend, const Size& divisor);

Size maxOf(const Size& a, const Size& b);
Size minOf(const Size& a, const Size& b);

/// 1 if the fact holds, and 0 if not.
Size oneIfLess(const Size& a, const Size& b);
Size oneIfEqual(const Size& a, const Size& b);

/// By NumPy's rule, for the requests in which the two can be broadcast.
Size broadcastOf(const Size& a, const Size& b);

// Each of these is true only if the fact holds in every request. False means that it may not.

inline bool isProvenEqual(const Size& a, const Size& b) {
  return a.isFixed() && b.isFixed() ? a.number() == b.number() : detail::areTheSameOpen(a, b);
}
bool isProvenAtMost(const Size& a, const Size& b);
bool isProvenLess(const Size& a, const Size& b);
bool isProvenDifferent(const Size& a, const Size& b);

/// The highest index of its symbols, or -1 if it is fixed.
int64_t newestSymbolOf(const Size& size);

/// Its value if each symbol were a few hundred. Only for choices between ways that are all right.
double estimateOf(const Size& size);

/// For example "2*batch*div(height+1,2)". A symbol without a name is "$" and its index. Deep parts are left out.
std::string toString(const Size& size);

}  // namespace poprt::program
