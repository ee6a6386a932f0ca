#include "core/dtype.h"

#include <algorithm>
#include <vector>

#include "core/error.h"

namespace alnico {
namespace {

constexpr std::string_view kNames[kDTypeCount] = {
    "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
    "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};

// Orders the families as bool, integer, float, complex.
int family(DType type) { return is_kind(type, kInteger) ? kSigned : kind_of(type); }

}  // namespace

std::string to_string(DType type) { return std::string(kNames[static_cast<int>(type)]); }

std::string to_string(Kinds kinds) {
  std::vector<std::string_view> names;
  if (kinds & kBool) names.push_back("bool");
  if (kinds & kInteger) names.push_back("integer");
  if (kinds & kFloat) names.push_back("float");
  if (kinds & kComplex) names.push_back("complex");
  return join(names, " or ");
}

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) {
    fail(ErrorKind::type, "unsupported type '", name, "'; expected one of ", join(kNames));
  }
  return static_cast<DType>(found - kNames);
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (a > b) std::swap(a, b);
  if (is_kind(a, kSigned) && is_kind(b, kUnsigned)) {
    if (b == DType::uint64) fail(ErrorKind::type, "no integer type holds both ", a, " and ", b);
    const DType wider = b == DType::uint8    ? DType::int16
                        : b == DType::uint16 ? DType::int32
                                             : DType::int64;
    return std::max(a, wider);
  }
  if (is_half(a) && is_half(b)) return DType::float32;
  if (a == DType::float64 && b == DType::complex64) return DType::complex128;
  return b;
}

DType promote_literal(DType tensor, DType literal) {
  if (family(literal) <= family(tensor)) return tensor;
  return promote(tensor, default_dtype(literal));
}

DType default_dtype(DType literal) {
  if (is_kind(literal, kFloat)) return DType::float32;
  return is_kind(literal, kComplex) ? DType::complex64 : literal;
}

}  // namespace alnico
