// Element types and their promotion.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/dtype_enum.h"

namespace alnico {

// A set of type families.
enum Kinds : uint8_t {
  kBool = 1,
  kSigned = 2,
  kUnsigned = 4,
  kFloat = 8,
  kComplex = 16,
  kInteger = kSigned | kUnsigned,
  kIntegral = kBool | kInteger,
  kReal = kInteger | kFloat,
  kOrdered = kBool | kReal,
  kInexact = kFloat | kComplex,
  kNumeric = kInteger | kInexact,
  kAnyKind = kBool | kNumeric,
};

constexpr Kinds kind_of(DType type) {
  if (type == DType::bool_) return kBool;
  if (type <= DType::int64) return kSigned;
  if (type <= DType::uint64) return kUnsigned;
  return type <= DType::float64 ? kFloat : kComplex;
}

constexpr bool is_kind(DType type, Kinds kinds) { return (kind_of(type) & kinds) != 0; }
constexpr bool is_half(DType type) { return type == DType::float16 || type == DType::bfloat16; }

// Bytes per element.
constexpr int size_of(DType type) {
  constexpr uint8_t sizes[kDTypeCount] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return sizes[static_cast<int>(type)];
}

std::string to_string(DType type);
std::string to_string(Kinds kinds);
DType parse_dtype(std::string_view name);

// The type in which two tensors combine. Fails for uint64 with a signed type.
DType promote(DType a, DType b);

// The type in which a tensor combines with a literal: the tensor's, where its kind allows.
DType promote_literal(DType tensor, DType literal);

// The type that a literal takes on its own: bool, int64, float32 or complex64.
DType default_dtype(DType literal);

}  // namespace alnico
