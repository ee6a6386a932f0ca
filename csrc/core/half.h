// The 16-bit float types. They only store: arithmetic on them happens in float32.
#pragma once

#include <bit>
#include <cstdint>

namespace alnico {

struct Float16 {
  uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    const uint32_t word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffff;
    uint32_t result;
    if (magnitude >= 0x47800000) {  // 65536 and above
      result = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {  // Adding 0.5 rounds to the subnormal spacing, 2^-24.
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) - 0x3f000000;
    } else {  // Rebias the exponent and round half to even.
      result = (magnitude - (112u << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(result | ((word >> 16) & 0x8000));
  }

  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fff;
    uint32_t word = (magnitude << 13) + (112u << 23);
    if (magnitude >= 0x7c00) word |= 0x7f800000;
    if (magnitude < 0x400) word = std::bit_cast<uint32_t>(static_cast<int>(magnitude) * 0x1p-24f);
    return std::bit_cast<float>(word | (uint32_t{bits} & 0x8000) << 16);
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const uint32_t word = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = value != value ? word | 0x400000 : word + 0x7fff + ((word >> 16) & 1);
    bits = static_cast<uint16_t>(rounded >> 16);
  }

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace alnico
