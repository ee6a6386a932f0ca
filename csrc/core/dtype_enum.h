// The element types alone, for code that must keep away from the standard library.
#pragma once

#include <cstdint>

namespace alnico {

enum class DType : uint8_t {
  bool_,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};
inline constexpr int kDTypeCount = 15;

}  // namespace alnico
