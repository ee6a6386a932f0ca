#pragma once

#include "core/layout.h"

namespace alnico::cpu {

// The unscaled transform of complex lines of any length, in O(n log n) and always in float64.
void dft(const View& x, int axis, bool inverse, const View& out);

}  // namespace alnico::cpu
