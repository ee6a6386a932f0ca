#pragma once

#include "ops/elementwise.h"
#include "passes/match.h"
#include "passes/rewriter.h"

namespace alnico {

// A value as a number times other values, however an exporter has grouped the multiplications.
// Values that have other uses too are left whole.
class Product {
 public:
  double scale = 1;
  std::vector<Match> factors;

  Product(const Rewriter& rewriter, const Match& value) { open(rewriter, value, kMaxDepth); }

  // Whether the factors are `count` times `x` and nothing else.
  bool is_power(const Match& x, size_t count) const { return factors == std::vector(count, x); }

 private:
  static constexpr int kMaxDepth = 4;

  void add(const Rewriter& rewriter, const Match& value, int depth) {
    if (const auto number = value.scalar()) {
      scale *= *number;
    } else if (depth > 0 && rewriter.uses(value.id) == 1) {
      open(rewriter, value, depth - 1);
    } else {
      factors.push_back(value);
    }
  }

  void open(const Rewriter& rewriter, const Match& value, int depth) {
    if (value.is(ops::multiply)) {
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
};

}  // namespace alnico
