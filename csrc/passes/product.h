#pragma once

#include "ir/builtin.h"
#include "ops/elementwise.h"
#include "passes/match.h"
#include "passes/rewriter.h"

namespace alnico {

// A value as a number times other values, however an exporter has grouped the multiplications.
// Values that have other uses too are left whole. It sees through the casts around a half type's
// multiplication by a float32 number.
class Product {
 public:
  double scale = 1;
  std::vector<Match> factors;

  Product(const Rewriter& rewriter, const Match& value) : dtype_(value.type().dtype) {
    open(rewriter, value, kMaxDepth);
  }

  // Whether the factors are `count` times `x` and nothing else.
  bool is_power(const Match& x, size_t count) const { return factors == std::vector(count, x); }

 private:
  static constexpr int kMaxDepth = 4;

  bool is_widened(const Match& value) const {
    return is_half(dtype_) && value.is(ops::astype) && value[0].type().dtype == dtype_ &&
           value.type().dtype == DType::float32;
  }

  bool is_scaled_widely(const Match& value) const {
    if (!value.is(ops::astype)) return false;
    const Match wide = value[0];
    const auto is_scaled = [&](Match x, Match number) { return is_widened(x) && number.scalar(); };
    return wide.is(ops::divide) ? is_scaled(wide[0], wide[1])
                                : wide.either(ops::multiply, is_scaled);
  }

  void add(const Rewriter& rewriter, const Match& value, int depth) {
    if (const auto number = value.scalar()) {
      scale *= *number;
    } else if (is_widened(value)) {
      add(rewriter, value[0], rewriter.uses(value.id) == 1 ? depth : 0);
    } else if (depth > 0 && rewriter.uses(value.id) == 1) {
      open(rewriter, value, depth - 1);
    } else {
      factors.push_back(value);
    }
  }

  void open(const Rewriter& rewriter, const Match& value, int depth) {
    if (is_scaled_widely(value)) {
      open(rewriter, value[0], depth);
    } else if (value.is(ops::multiply)) {
      add(rewriter, value[0], depth);
      add(rewriter, value[1], depth);
    } else if (value.is(ops::divide) && value[1].scalar()) {
      scale /= *value[1].scalar();
      add(rewriter, value[0], depth);
    } else if (value.is(ops::pow) && value[1].scalar() == 3.0) {
      factors.insert(factors.end(), 3, value[0]);
    } else {
      factors.push_back(value);
    }
  }

  DType dtype_;
};

}  // namespace alnico
