#include "runtime/program/size.hpp"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace poprt::program {

// NOLINTBEGIN(misc-no-recursion): to kMaxAtomDepth, or to the budget of a proof or a text.
namespace {

using Atom = Size::Atom;
using AtomPointer = std::shared_ptr<const Atom>;
using Term = Size::Term;
using Digest = std::array<uint64_t, 2>;

constexpr std::size_t kMaxTerms = 64;
constexpr int kMaxAtomDepth = 256;
constexpr double kTypicalSymbol = 256;

int64_t checkedSum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw OpenSizeError("a size overflows");
  return a;
}

int64_t checkedProduct(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) throw OpenSizeError("a size overflows");
  return a;
}

int64_t floorOfRatio(int64_t dividend, int64_t divisor) {
  return divisor <= 0 ? 0 : dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

const Digest& digestOfFactor(const AtomPointer& atom) { return atom->digest; }

bool haveSameFactors(const Term& a, const Term& b) {
  return std::ranges::equal(a.factors, b.factors, {}, digestOfFactor, digestOfFactor);
}

/// By degree, and then by the factors. Multiplying two terms by a third keeps their order, which long division needs.
bool comesBefore(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(b.factors, a.factors, {}, digestOfFactor, digestOfFactor);
}

std::vector<uint64_t> wordsOf(const Size& size) {
  std::vector<uint64_t> words;
  for (const Term& term : size.terms()) {
    words.insert(words.end(), {term.factors.size(), static_cast<uint64_t>(term.coefficient)});
    for (const AtomPointer& factor : term.factors) words.insert(words.end(), {factor->digest[0], factor->digest[1]});
  }
  return words;
}

Size sizeOfAtom(Atom atom) {
  std::vector<uint64_t> words = {static_cast<uint64_t>(atom.kind), static_cast<uint64_t>(atom.index)};
  for (const Size& operand : atom.operands) {
    atom.newestSymbol = std::max(atom.newestSymbol, newestSymbolOf(operand));
    const std::vector<uint64_t> own = wordsOf(operand);
    words.push_back(own.size());
    words.insert(words.end(), own.begin(), own.end());
    for (const Term& term : operand.terms()) {
      for (const AtomPointer& factor : term.factors) atom.depth = std::max(atom.depth, factor->depth + 1);
    }
  }
  if (atom.depth > kMaxAtomDepth) throw OpenSizeError("an open size is nested too deeply");
  const XXH128_hash_t hash = XXH3_128bits(words.data(), words.size() * sizeof(uint64_t));
  atom.digest = {hash.high64, hash.low64};
  return Size::sumOf({{{std::make_shared<Atom>(std::move(atom))}, 1}});
}

/// Whether each of its terms is plainly not negative.
bool isSumOfNonNegatives(const Size& size) {
  return std::ranges::all_of(size.terms(), [](const Term& term) {
    return term.coefficient > 0 && std::ranges::all_of(term.factors, &Atom::isNonNegative);
  });
}

/// One atom for a long polynomial, which later products would otherwise make longer still. Proofs do not look into it.
/// It is a broadcast of the size alone.
Size inParentheses(const Size& size) {
  return sizeOfAtom({.kind = Atom::Kind::kBroadcast,
                     .operands = {size},
                     .isNonNegative = isSumOfNonNegatives(size),
                     .estimate = estimateOf(size)});
}

bool isParenthesised(const Atom& atom) { return atom.kind == Atom::Kind::kBroadcast && atom.operands.size() == 1; }

/// A size as `slope * atom + rest`.
struct Linear {
  AtomPointer atom;
  Size slope;
  Size rest;
};

/// In its most deeply nested atom. Nothing if it has only symbols.
std::optional<Linear> asLinearInDeepestAtom(const Size& size) {
  AtomPointer deepest;
  for (const Term& term : size.terms()) {
    for (const AtomPointer& factor : term.factors) {
      if (factor->kind != Atom::Kind::kSymbol && !isParenthesised(*factor) &&
          (!deepest || factor->depth > deepest->depth))
        deepest = factor;
    }
  }
  if (!deepest) return std::nullopt;
  std::vector<Term> slope;
  std::vector<Term> rest;
  for (Term& term : size.terms()) {
    const auto found = std::ranges::find(term.factors, deepest->digest, digestOfFactor);
    const bool hasIt = found != term.factors.end();
    if (hasIt) term.factors.erase(found);
    (hasIt ? slope : rest).push_back(std::move(term));
  }
  return Linear{deepest, Size::sumOf(std::move(slope)), Size::sumOf(std::move(rest))};
}

/// Replaces one atom after another by what bounds it, until the signs of the terms tell. `budget` counts those steps.
bool provesNonNegative(const Size& size, int budget = 5) {
  if (isSumOfNonNegatives(size)) return true;
  const std::optional<Linear> linear = budget > 0 ? asLinearInDeepestAtom(size) : std::nullopt;
  if (!linear) return false;
  const auto& [atom, slope, rest] = *linear;
  const auto proves = [&](const Size& other) { return provesNonNegative(other, budget - 1); };
  const auto holdsAt = [&](const Size& value) { return proves(slope * value + rest); };
  const Size& operand = atom->operands.front();
  if (atom->kind == Atom::Kind::kBroadcast) return std::ranges::all_of(atom->operands, holdsAt);
  // The positive part is one of two values, and at least each of them.
  if (atom->kind == Atom::Kind::kPositivePart)
    return proves(slope) ? holdsAt(0) || holdsAt(operand) : holdsAt(0) && holdsAt(operand);

  // The quotient times its divisor is at most divisor - 1 below the dividend. Scaled by the divisor, a whole number is
  // not negative if it is above -divisor.
  const Size& divisor = atom->operands.back();
  if (!divisor.isFixed()) return false;
  const Size margin = rest * divisor + divisor - 1;
  if (proves(slope)) return proves(slope * (operand - divisor + 1) + margin);
  return proves(-slope) && proves(slope * operand + margin);
}

Size positivePartOf(const Size& size) {
  if (provesNonNegative(size)) return size;
  if (provesNonNegative(-size)) return 0;
  // max(x, 0) and max(-x, 0) share one atom, so that they can cancel.
  if (size.terms().front().coefficient < 0) return positivePartOf(-size) + size;
  return sizeOfAtom(
      {.kind = Atom::Kind::kPositivePart, .operands = {size}, .estimate = std::max(estimateOf(size), 0.0)});
}

Size quotientAtom(const Size& dividend, const Size& divisor) {
  return sizeOfAtom({.kind = Atom::Kind::kQuotient,
                     .operands = {dividend, divisor},
                     .isNonNegative = provesNonNegative(dividend),
                     .estimate = std::floor(estimateOf(dividend) / std::max(estimateOf(divisor), 1.0))});
}

/// Takes the whole multiples out of the quotient, and joins a quotient of a quotient into one.
Size divideByNumber(const Size& dividend, int64_t divisor) {
  std::vector<Term> outside;
  std::vector<Term> inside;
  int64_t remainder = 0;
  for (const Term& term : dividend.terms()) {
    if (term.factors.empty()) remainder = (term.coefficient % divisor + divisor) % divisor;
    if (term.factors.empty() || term.coefficient % divisor == 0) {
      outside.push_back({term.factors, floorOfRatio(term.coefficient, divisor)});
    } else {
      inside.push_back(term);
    }
  }
  Size whole = Size::sumOf(std::move(outside));
  if (inside.empty()) return whole;
  const Size rest = Size::sumOf(std::move(inside));
  if (const Atom* inner = rest.asAtom();
      inner != nullptr && inner->kind == Atom::Kind::kQuotient && inner->operands[1].isFixed()) {
    return whole + floorDivide(inner->operands[0] + inner->operands[1] * remainder, inner->operands[1] * divisor);
  }
  return whole + quotientAtom(rest + remainder, divisor);
}

/// The value of a size in which this symbol is 1. Nothing if it has other symbols, or is deeper than `budget`.
std::optional<Size> valueWhereOne(const Size& size, const Atom& symbol, int budget = 4) {
  Size sum;
  for (const Term& term : size.terms()) {
    Size product = term.coefficient;
    for (const AtomPointer& factor : term.factors) {
      if (factor->digest == symbol.digest) continue;
      if (budget == 0 || factor->kind == Atom::Kind::kSymbol || factor->kind == Atom::Kind::kBroadcast)
        return std::nullopt;
      const std::optional<Size> first = valueWhereOne(factor->operands.front(), symbol, budget - 1);
      const std::optional<Size> last = valueWhereOne(factor->operands.back(), symbol, budget - 1);
      if (!first || !last) return std::nullopt;
      product = product * (factor->kind == Atom::Kind::kQuotient ? floorDivide(*first, *last) : maxOf(*first, 0));
    }
    sum = sum + product;
  }
  return sum;
}

/// Whether broadcasting the two always gives `symbol`, because where that is 1 the other is too. So it is with the
/// length of a text and that of a table of positions which has been cut to it.
bool decidesBroadcast(const Size& symbol, const Size& other) {
  const Atom* atom = symbol.asAtom();
  if (atom == nullptr || atom->kind != Atom::Kind::kSymbol || isProvenEqual(symbol, other)) return false;
  const std::optional<Size> value = valueWhereOne(other, *atom);
  return value && isProvenEqual(*value, 1);
}

std::string textOf(const Size& size, int budget);

std::string textOf(const Atom& atom, int budget) {
  if (atom.kind == Atom::Kind::kSymbol) return atom.name.empty() ? formatted("${}", atom.index) : atom.name;
  if (budget == 0 || isParenthesised(atom)) return "...";
  std::string operands;
  for (const Size& operand : atom.operands) operands += (operands.empty() ? "" : ",") + textOf(operand, budget - 1);
  if (atom.kind == Atom::Kind::kPositivePart) return formatted("max({},0)", operands);
  return formatted("{}({})", atom.kind == Atom::Kind::kQuotient ? "div" : "broadcast", operands);
}

std::string textOf(const Size& size, int budget) {
  std::string text;
  for (const Term& term : size.terms()) {
    if (term.coefficient > 0 && !text.empty()) text += '+';
    if (term.factors.empty() || (term.coefficient != 1 && term.coefficient != -1)) {
      text += std::to_string(term.coefficient) + (term.factors.empty() ? "" : "*");
    } else if (term.coefficient == -1) {
      text += '-';
    }
    for (std::string_view before; const AtomPointer& factor : term.factors)
      text.append(std::exchange(before, "*")).append(textOf(*factor, budget));
  }
  return text.empty() ? "0" : text;
}

}  // namespace

Size Size::symbol(int64_t index, std::string name) {
  return sizeOfAtom({.index = index, .name = std::move(name), .newestSymbol = index, .estimate = kTypicalSymbol});
}

Size Size::sumOf(std::vector<Term> terms) {
  for (Term& term : terms) std::ranges::sort(term.factors, std::greater(), digestOfFactor);
  std::ranges::stable_sort(terms, comesBefore);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && haveSameFactors(merged.back(), term)) {
      merged.back().coefficient = checkedSum(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  if (merged.front().factors.empty()) return merged.front().coefficient;
  const bool isLong = merged.size() > kMaxTerms || merged.front().factors.size() > kMaxTerms;
  Size size;
  size.terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
  return isLong ? inParentheses(size) : size;
}

std::vector<Term> Size::terms() const {
  if (!isFixed()) return *terms_;
  return number_ == 0 ? std::vector<Term>() : std::vector{Term{{}, number_}};
}

const Atom* Size::asAtom() const {
  if (isFixed() || terms_->size() != 1) return nullptr;
  const Term& term = terms_->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

void Size::refuse() const { throw OpenSizeError(formatted("it needs a fixed size, and not '{}'", toString(*this))); }

Size detail::addOpen(const Size& a, const Size& b) {
  std::vector<Term> terms = a.terms();
  for (Term& term : b.terms()) terms.push_back(std::move(term));
  return Size::sumOf(std::move(terms));
}

Size detail::multiplyOpen(const Size& a, const Size& b) {
  std::vector<Term> terms;
  for (const Term& left : a.terms()) {
    for (Term& term : b.terms()) {
      term.coefficient = checkedProduct(term.coefficient, left.coefficient);
      term.factors.insert(term.factors.end(), left.factors.begin(), left.factors.end());
      terms.push_back(std::move(term));
    }
  }
  return Size::sumOf(std::move(terms));
}

bool detail::areTheSameOpen(const Size& a, const Size& b) {
  return a.isFixed() == b.isFixed() && wordsOf(a) == wordsOf(b);
}

Size floorDivide(const Size& dividend, const Size& divisor) {
  if (!divisor.isFixed()) {
    const std::optional<Size> exact = divideExactly(dividend, divisor);
    return exact ? *exact : quotientAtom(dividend, divisor);
  }
  if (divisor.number() <= 0) return 0;
  return dividend.isFixed() ? floorOfRatio(dividend.number(), divisor.number())
                            : divideByNumber(dividend, divisor.number());
}

Size ceilDivide(const Size& dividend, const Size& divisor) { return floorDivide(dividend + divisor - 1, divisor); }

// Long division: each round cancels the leading term of what is left.
std::optional<Size> divideExactly(const Size& dividend, const Size& divisor) {
  if (isProvenAtMost(divisor, 0)) return std::nullopt;
  if (dividend.isFixed() && divisor.isFixed()) {
    if (dividend.number() % divisor.number() != 0) return std::nullopt;
    return dividend.number() / divisor.number();
  }
  const Term leading = divisor.terms().front();
  Size quotient;
  for (Size left = dividend; !isProvenEqual(left, 0);) {
    Term term = left.terms().front();
    if (term.coefficient == INT64_MIN || term.coefficient % leading.coefficient != 0) return std::nullopt;
    term.coefficient /= leading.coefficient;
    for (const AtomPointer& factor : leading.factors) {
      const auto found = std::ranges::find(term.factors, factor->digest, digestOfFactor);
      if (found == term.factors.end()) return std::nullopt;
      term.factors.erase(found);
    }
    const Size part = Size::sumOf({term});
    quotient = quotient + part;
    left = left - part * divisor;
  }
  return quotient;
}

Size maxOf(const Size& a, const Size& b) {
  return a.isFixed() && b.isFixed() ? std::max(a.number(), b.number()) : b + positivePartOf(a - b);
}

Size minOf(const Size& a, const Size& b) {
  return a.isFixed() && b.isFixed() ? std::min(a.number(), b.number()) : a - positivePartOf(a - b);
}

Size oneIfLess(const Size& a, const Size& b) {
  if (isProvenLess(a, b)) return 1;
  return isProvenAtMost(b, a) ? 0 : positivePartOf(b - a) - positivePartOf(b - a - 1);
}

Size oneIfEqual(const Size& a, const Size& b) { return 1 - oneIfLess(a, b) - oneIfLess(b, a); }

// The operands are a set, so that the order in which a model broadcasts its tensors makes no difference.
Size broadcastOf(const Size& a, const Size& b) {
  if (isProvenEqual(a, 1) || isProvenEqual(a, b)) return b;
  if (isProvenEqual(b, 1) || a.isFixed()) return a;
  if (b.isFixed()) return b;
  std::vector<Size> all;
  for (const Size& size : {a, b}) {
    const Atom* atom = size.asAtom();
    const bool isBroadcast = atom != nullptr && atom->kind == Atom::Kind::kBroadcast && !isParenthesised(*atom);
    for (const Size& member : isBroadcast ? atom->operands : std::vector{size}) all.push_back(member);
  }
  if (all.size() > kMaxTerms) throw OpenSizeError("too many open sizes are broadcast together");
  std::ranges::sort(all, {}, wordsOf);
  Atom atom{.kind = Atom::Kind::kBroadcast};
  for (const Size& member : all) {
    if (!atom.operands.empty() && isProvenEqual(atom.operands.back(), member)) continue;
    if (std::ranges::any_of(all, [&](const Size& other) { return decidesBroadcast(other, member); })) continue;
    atom.operands.push_back(member);
    atom.isNonNegative = atom.isNonNegative && provesNonNegative(member);
    atom.estimate = std::max(atom.estimate, estimateOf(member));
  }
  return atom.operands.size() == 1 ? atom.operands.front() : sizeOfAtom(std::move(atom));
}

bool isProvenAtMost(const Size& a, const Size& b) {
  return a.isFixed() && b.isFixed() ? a.number() <= b.number() : provesNonNegative(b - a);
}

bool isProvenLess(const Size& a, const Size& b) {
  return a.isFixed() && b.isFixed() ? a.number() < b.number() : provesNonNegative(b - a - 1);
}

bool isProvenDifferent(const Size& a, const Size& b) {
  return !isProvenEqual(a, b) && (isProvenLess(a, b) || isProvenLess(b, a));
}

int64_t newestSymbolOf(const Size& size) {
  int64_t newest = -1;
  for (const Term& term : size.terms()) {
    for (const AtomPointer& factor : term.factors) newest = std::max(newest, factor->newestSymbol);
  }
  return newest;
}

double estimateOf(const Size& size) {
  if (size.isFixed()) return static_cast<double>(size.number());
  double sum = 0;
  for (const Term& term : size.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomPointer& factor : term.factors) product *= factor->estimate;
    sum += product;
  }
  return sum;
}

std::string toString(const Size& size) { return textOf(size, 2); }

// NOLINTEND(misc-no-recursion)

}  // namespace poprt::program
