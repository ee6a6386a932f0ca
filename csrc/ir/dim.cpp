#include "ir/dim.h"

#include <atomic>
#include <cmath>
#include <limits>

#include "ir/dim_parts.h"

namespace alnico {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Products of sums grow exponentially, and no real size comes near these.
constexpr size_t kMaxTerms = 4096, kMaxDegree = 256;

struct Interval {
  double low, high;
};

Interval operator*(Interval a, Interval b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

// What a polynomial cannot see into: a symbol, or a function of two sizes.
struct Factor {
  enum class Kind { symbol, floor_div, min, max, broadcast };
  Kind kind;
  Dim a, b;  // A symbol without a name has a serial number in `a`.
  std::string name;
  Interval range;
  size_t hash;
  std::vector<std::shared_ptr<const Factor>> symbols;  // Those inside `a` and `b`, once each.
};
using FactorPtr = std::shared_ptr<const Factor>;
using Factors = std::vector<FactorPtr>;

bool same_factor(const FactorPtr& x, const FactorPtr& y) {
  return x == y || (x->hash == y->hash && x->kind == y->kind && x->name == y->name &&
                    x->a == y->a && x->b == y->b);
}

Factors::const_iterator find_factor(const Factors& factors, const FactorPtr& wanted) {
  return std::ranges::find_if(factors, [&](const FactorPtr& f) { return same_factor(f, wanted); });
}

}  // namespace

struct Dim::Term {
  int64_t coefficient;
  Factors factors;  // Sorted by hash, as are the terms.

  size_t hash() const {
    size_t result = 0;
    for (const FactorPtr& factor : factors) result = hash_combine(result, factor->hash);
    return result;
  }
  bool is_like(const Term& other) const {
    return std::ranges::equal(factors, other.factors, same_factor);
  }
};

struct DimAlgebra {
  using Term = Dim::Term;
  using Terms = std::vector<Term>;
  using Kind = Factor::Kind;

  // All terms, the constant one included.
  static Terms terms(const Dim& dim) {
    Terms result = dim.terms_ ? *dim.terms_ : Terms();
    if (dim.constant_ != 0) result.push_back({dim.constant_, {}});
    return result;
  }

  static Dim sum(Terms parts) {
    Dim result;
    Terms merged;
    for (Term& term : parts) {
      std::ranges::sort(term.factors, {}, [](const FactorPtr& factor) { return factor->hash; });
      const auto like =
          std::ranges::find_if(merged, [&](const Term& t) { return t.is_like(term); });
      if (term.factors.empty()) {
        result.constant_ = checked_add(result.constant_, term.coefficient);
      } else if (like != merged.end()) {
        like->coefficient = checked_add(like->coefficient, term.coefficient);
      } else {
        merged.push_back(std::move(term));
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    std::ranges::sort(merged, {}, &Term::hash);
    if (!merged.empty()) result.terms_ = std::make_shared<const Terms>(std::move(merged));
    return result;
  }

  static Dim of(const FactorPtr& factor) { return sum({{1, {factor}}}); }

  // The factor that is all there is to `dim`, if any.
  static const Factor* sole_factor(const Dim& dim, Kind kind) {
    if (dim.known() || dim.constant_ != 0 || dim.terms_->size() != 1) return nullptr;
    const Term& term = dim.terms_->front();
    const bool sole = term.coefficient == 1 && term.factors.size() == 1;
    return sole && term.factors[0]->kind == kind ? term.factors[0].get() : nullptr;
  }

  static void collect_symbols(const Dim& dim, Factors& symbols) {
    const auto add = [&](const FactorPtr& symbol) {
      if (find_factor(symbols, symbol) == symbols.end()) symbols.push_back(symbol);
    };
    for (const Term& term : terms(dim)) {
      for (const FactorPtr& factor : term.factors) {
        if (factor->kind == Kind::symbol) add(factor);
        std::ranges::for_each(factor->symbols, add);
      }
    }
  }

  static Dim opaque(Kind kind, Dim a, Dim b, Interval range, std::string name = {}) {
    if (kind >= Kind::min && a.hash() > b.hash()) std::swap(a, b);  // These commute.
    size_t hash = std::hash<std::string>()(name);
    for (size_t part : {static_cast<size_t>(kind), a.hash(), b.hash()})
      hash = hash_combine(hash, part);
    Factors symbols;
    collect_symbols(a, symbols);
    collect_symbols(b, symbols);
    return of(std::make_shared<const Factor>(
        Factor{kind, a, b, std::move(name), range, hash, std::move(symbols)}));
  }

  static Interval range(const Dim& dim) {
    Interval total{0, 0};
    for (const Term& term : terms(dim)) {
      const auto coefficient = static_cast<double>(term.coefficient);
      Interval part{coefficient, coefficient};
      for (const FactorPtr& factor : term.factors) part = part * factor->range;
      total = {total.low + part.low, total.high + part.high};
    }
    return total;
  }

  static std::optional<Term> divide_exactly(Term term, const Term& divisor) {
    if (divisor.coefficient < 0 || term.coefficient % divisor.coefficient != 0) return std::nullopt;
    term.coefficient /= divisor.coefficient;
    for (const FactorPtr& factor : divisor.factors) {
      const auto found = find_factor(term.factors, factor);
      if (found == term.factors.end()) return std::nullopt;
      term.factors.erase(found);
    }
    return term;
  }

  static Dim divide(const Dim& a, const Dim& b) {
    const Terms divisor = terms(b);
    Terms whole, rest;
    for (const Term& term : terms(a)) {
      const auto quotient = divisor.size() == 1 ? divide_exactly(term, divisor[0]) : std::nullopt;
      (quotient ? whole : rest).push_back(quotient.value_or(term));
    }
    // A divisor of several terms can still divide the whole, as in 8 * (n + 1) // (n + 1).
    if (divisor.size() > 1) {
      for (const Term& term : rest) {
        const auto quotient = divide_exactly(term, divisor[0]);
        if (quotient && sum({*quotient}) * b == a) return sum({*quotient});
      }
    }
    const Dim remainder = sum(rest);
    if (remainder == 0) return sum(whole);
    if (remainder.known() && b.known()) return sum(whole) + floor_div(remainder, b);
    const auto [low, high] = range(remainder);
    Interval bounds{-kInfinity, kInfinity};
    if (b.known() && b.value() > 0) {
      bounds = {std::floor(low / b.value()), std::floor(high / b.value())};
    } else if (low >= 0 && range(b).low >= 0) {
      bounds = {0, high};
    }
    return sum(whole) + opaque(Kind::floor_div, remainder, b, bounds);
  }

  static bool at_most(const Dim& a, const Dim& b) {
    if (a.known() && b.known()) return a.value() <= b.value();
    if (range(b - a).low >= 0) return true;
    const Factor* smaller = sole_factor(a, Kind::min);
    const Factor* larger = sole_factor(b, Kind::max);
    return (smaller && (smaller->a == b || smaller->b == b)) ||
           (larger && (larger->a == a || larger->b == a));
  }

  // Whether broadcasting `a` with `b` can only give `a`.
  static bool absorbs(const Dim& a, const Dim& b) {
    if (a == b || b == 1) return true;
    if (a.known()) return a != 1;
    if (const Factor* both = sole_factor(a, Kind::broadcast)) {
      if (both->a == b || both->b == b) return true;
    }
    // min(a, limit), as in a slice of a table of positions, is either `a` or a mismatch.
    const Factor* cut = sole_factor(b, Kind::min);
    return cut &&
           ((cut->a == a && surely_less(1, cut->b)) || (cut->b == a && surely_less(1, cut->a)));
  }

  static Dim substitute(const FactorPtr& factor, Bindings& bindings) {
    const Dim key = of(factor);
    if (const Dim* bound = bindings.find(key)) return *bound;
    if (factor->kind == Kind::symbol) return key;
    const Dim a = bindings.substitute(factor->a), b = bindings.substitute(factor->b);
    const Dim result = factor->kind == Kind::floor_div ? floor_div(a, b)
                       : factor->kind == Kind::min     ? min(a, b)
                       : factor->kind == Kind::max     ? max(a, b)
                                                       : broadcast(a, b);
    bindings.bind(key, result);
    return result;
  }

  static std::string text(const Factor& factor, int depth) {
    if (factor.kind == Kind::symbol) return factor.name.empty() ? "?" : factor.name;
    if (depth == 0) return "...";
    constexpr const char* kNames[] = {"", "floordiv", "min", "max", "broadcast"};
    return cat(kNames[static_cast<int>(factor.kind)], "(", text(factor.a, depth - 1), ", ",
               text(factor.b, depth - 1), ")");
  }

  static std::string text(const Dim& dim, int depth) {
    std::string result;
    for (const Term& term : terms(dim)) {
      std::string digits = cat(term.coefficient);
      const bool negative = term.coefficient < 0;
      if (negative) digits.erase(0, 1);
      std::vector<std::string> parts;
      if (digits != "1" || term.factors.empty()) parts.push_back(digits);
      for (const FactorPtr& factor : term.factors) parts.push_back(text(*factor, depth));
      result += cat(result.empty() ? (negative ? "-" : "") : (negative ? " - " : " + "),
                    join(parts, "*"));
    }
    return result.empty() ? "0" : result;
  }
};

using Algebra = DimAlgebra;

Dim Dim::named(std::string name) {
  if (name.empty()) return fresh();
  return Algebra::opaque(Factor::Kind::symbol, 0, 0, {0, kInfinity}, std::move(name));
}

Dim Dim::fresh() {
  static std::atomic<int64_t> serial = 0;
  return Algebra::opaque(Factor::Kind::symbol, ++serial, 0, {0, kInfinity});
}

bool Dim::is_symbol() const { return Algebra::sole_factor(*this, Factor::Kind::symbol); }

std::optional<std::string> Dim::name() const {
  const Factor* symbol = Algebra::sole_factor(*this, Factor::Kind::symbol);
  if (!symbol || symbol->name.empty()) return std::nullopt;
  return symbol->name;
}

void Dim::for_each_symbol(FunctionRef<void(const Dim&)> visit) const {
  if (known()) return;
  Factors symbols;
  Algebra::collect_symbols(*this, symbols);
  for (const FactorPtr& symbol : symbols) visit(Algebra::of(symbol));
}

size_t Dim::hash() const {
  size_t result = hash_combine(1, constant_);
  if (known()) return result;
  for (const Term& term : *terms_)
    result = hash_combine(hash_combine(result, term.coefficient), term.hash());
  return result;
}

void Dim::fail_unknown() const {
  fail(ErrorKind::value, "expected a known size, but ", *this, " is unknown until the graph runs");
}

bool Dim::same_terms(const Dim& a, const Dim& b) {
  return a.terms_ && b.terms_ &&
         std::ranges::equal(*a.terms_, *b.terms_, [](const Term& x, const Term& y) {
           return x.coefficient == y.coefficient && x.is_like(y);
         });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return checked_add(a.value(), b.value());
  Algebra::Terms terms = Algebra::terms(a);
  for (auto& term : Algebra::terms(b)) terms.push_back(std::move(term));
  return Algebra::sum(std::move(terms));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return checked_multiply(a.value(), b.value());
  Algebra::Terms terms;
  for (const auto& x : Algebra::terms(a)) {
    for (auto& y : Algebra::terms(b)) {
      y.coefficient = checked_multiply(x.coefficient, y.coefficient);
      y.factors.insert(y.factors.end(), x.factors.begin(), x.factors.end());
      if (terms.size() == kMaxTerms || y.factors.size() > kMaxDegree)
        fail(ErrorKind::value, "a product of unknown sizes is too complex");
      terms.push_back(std::move(y));
    }
  }
  return Algebra::sum(std::move(terms));
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b == 0) fail(ErrorKind::value, "cannot divide the size ", a, " by zero");
  if (b.known() && b.value() < 0) return floor_div(0 - a, 0 - b);
  if (a.known() && b.known()) return a.value() / b.value() - (a.value() % b.value() < 0);
  return Algebra::divide(a, b);
}

Dim ceil_div(const Dim& a, const Dim& b) {
  return surely_less(0, b) ? floor_div(a - 1, b) + 1 : 0 - floor_div(0 - a, b);
}

Dim operator%(const Dim& a, const Dim& b) { return a - floor_div(a, b) * b; }

Dim min(const Dim& a, const Dim& b) {
  if (Algebra::at_most(a, b)) return a;
  if (Algebra::at_most(b, a)) return b;
  const Interval x = Algebra::range(a), y = Algebra::range(b);
  return Algebra::opaque(Factor::Kind::min, a, b,
                         {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Dim max(const Dim& a, const Dim& b) {
  if (Algebra::at_most(a, b)) return b;
  if (Algebra::at_most(b, a)) return a;
  const Interval x = Algebra::range(a), y = Algebra::range(b);
  return Algebra::opaque(Factor::Kind::max, a, b,
                         {std::max(x.low, y.low), std::max(x.high, y.high)});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (Algebra::absorbs(a, b)) return a;
  if (Algebra::absorbs(b, a)) return b;
  return Algebra::opaque(Factor::Kind::broadcast, a, b, {0, kInfinity});
}

bool surely_less(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return a.value() < b.value();
  return Algebra::range(b - a).low > 0;
}

bool surely_differ(const Dim& a, const Dim& b) {
  return a != b && (surely_less(a, b) || surely_less(b, a));
}

std::vector<DimTerm> terms_of(const Dim& dim) {
  std::vector<DimTerm> result;
  for (const auto& term : Algebra::terms(dim)) {
    result.push_back({term.coefficient, {}});
    for (const FactorPtr& factor : term.factors)
      result.back().factors.push_back(Algebra::of(factor));
  }
  return result;
}

std::optional<DimFunction> function_of(const Dim& dim) {
  for (int kind = 0; kind <= static_cast<int>(DimFunction::Kind::broadcast); ++kind) {
    if (const Factor* factor = Algebra::sole_factor(dim, static_cast<Factor::Kind>(kind + 1)))
      return DimFunction{static_cast<DimFunction::Kind>(kind), factor->a, factor->b};
  }
  return std::nullopt;
}

std::string to_string(const Dim& dim) { return Algebra::text(dim, 3); }

Shape to_shape(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) shape.push_back(dim.value());
  return shape;
}

bool all_known(const Dims& dims) { return std::ranges::all_of(dims, &Dim::known); }

Dim product(const Dims& dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  if (a == b) return a;
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    Dim& size = result[result.size() - shorter.size() + i];
    if (surely_differ(size, shorter[i]) && surely_differ(size, 1) && surely_differ(shorter[i], 1)) {
      fail(ErrorKind::value, "shapes ", a, " and ", b, " do not broadcast");
    }
    size = broadcast(size, shorter[i]);
  }
  return result;
}

const Dim* Bindings::find(const Dim& symbol) const {
  const auto found = values_.find(symbol);
  return found == values_.end() ? nullptr : &found->second;
}

Dim Bindings::substitute(const Dim& dim) {
  if (dim.known() || empty()) return dim;
  if (const Dim* bound = find(dim)) return *bound;
  Dim total;
  for (const auto& term : Algebra::terms(dim)) {
    Dim part = term.coefficient;
    for (const FactorPtr& factor : term.factors) part = part * Algebra::substitute(factor, *this);
    total = total + part;
  }
  return total;
}

Dims Bindings::substitute(Dims dims) {
  for (Dim& dim : dims) dim = substitute(dim);
  return dims;
}

}  // namespace alnico
