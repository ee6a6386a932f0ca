// What matrix products, attention and convolutions share.
#pragma once

#include "backends/metal/lowering.h"

namespace alnico::metal {

// An operand of a product. MPSGraph does not say how half types accumulate, so they are widened
// unless the caller has asked for less precision.
inline Term factor(const Site& site, int index) {
  const bool widens =
      is_half(site[index].dtype) && site.lowering.options().precision == Precision::exact;
  return widens ? cast(site[index], DType::float32) : site[index];
}

}  // namespace alnico::metal
