// Sizes that may be unknown until an executable runs.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/function_ref.h"
#include "core/shape.h"

namespace alnico {

// An integer polynomial over symbols, and over quotients, minima and maxima of such polynomials.
// It is kept in a canonical form, so that `b * s * 384 // (s * b)` is just 384.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}
  // Symbols stand for sizes, so they are at least 0. Those with equal names are equal.
  static Dim named(std::string name);
  static Dim fresh();

  bool known() const { return !terms_; }
  int64_t value() const {
    if (terms_) fail_unknown();
    return constant_;
  }
  bool is_symbol() const;
  // The name of a named symbol, and otherwise nothing.
  std::optional<std::string> name() const;
  // Calls `visit` at least once for each symbol.
  void for_each_symbol(FunctionRef<void(const Dim&)> visit) const;
  size_t hash() const;

  // True only if the two are equal whatever the symbols stand for.
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || same_terms(a, b));
  }

 private:
  friend struct DimAlgebra;
  struct Term;

  [[noreturn]] void fail_unknown() const;
  static bool same_terms(const Dim& a, const Dim& b);

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
// Division and remainder follow Python.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim operator%(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
// The size that two sizes broadcast to. Checking that they do is left to the caller.
Dim broadcast(const Dim& a, const Dim& b);

// Shape rules reject only what these prove. They run again once every size is known.
bool surely_less(const Dim& a, const Dim& b);
bool surely_differ(const Dim& a, const Dim& b);

std::string to_string(const Dim& dim);

struct DimHash {
  size_t operator()(const Dim& dim) const { return dim.hash(); }
};

using Dims = SmallVector<Dim, 5>;

inline Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }
// Fails if a size is unknown.
Shape to_shape(const Dims& dims);
bool all_known(const Dims& dims);
Dim product(const Dims& dims);
// NumPy's broadcasting. Fails if the shapes surely do not fit.
Dims broadcast_shapes(const Dims& a, const Dims& b);

// What symbols stand for: numbers, or other sizes.
class Bindings {
 public:
  bool empty() const { return values_.empty(); }
  const Dim* find(const Dim& symbol) const;
  // A symbol must be bound before anything that contains it is substituted.
  void bind(const Dim& symbol, Dim value) { values_.insert_or_assign(symbol, std::move(value)); }

  // Unbound symbols stay as they are.
  Dim substitute(const Dim& dim);
  Dims substitute(Dims dims);

 private:
  // Also remembers compound factors, which a deep network's sizes share many times over.
  std::unordered_map<Dim, Dim, DimHash> values_;
};

}  // namespace alnico
