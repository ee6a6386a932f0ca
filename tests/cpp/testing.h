// A small harness. Each test runs once for every instruction set, against plain double arithmetic.
#pragma once

#include <cmath>
#include <random>

#include "core/function_ref.h"
#include "core/tensor.h"

namespace alnico::testing {

// Seeded afresh for each test.
extern std::mt19937 generator;

struct Test {
  Test(const char* name, void (*body)());
};

#define TEST(name)                                      \
  void name();                                          \
  const alnico::testing::Test name##_test(#name, name); \
  void name()

// In [low, high].
inline int64_t pick(int64_t low, int64_t high) { return low + generator() % (high - low + 1); }

// Normally distributed float32. Reading past either end of the memory meets NaN.
Tensor random_tensor(const Shape& shape, const Shape& order);
Tensor random_tensor(const Shape& shape);

float at(const Tensor& tensor, const Shape& index);
void for_each_index(const Shape& shape, FunctionRef<void(const Shape&)> visit);

// Runs a check with the emulated matrix units, and with real ones if there are any. Elsewhere the
// tests use neither.
void with_amx(FunctionRef<void()> check);

// Checks each element to `tolerance` times the largest expected one.
void expect_close(const Tensor& actual, double tolerance,
                  FunctionRef<double(const Shape&)> expected);

}  // namespace alnico::testing
