#pragma once

#include "core/layout.h"

namespace alnico::cpu {

// The unscaled transform of lines of any length, in O(n log n) and always in float64. If one side
// is real, the other has only the frequencies that are not negative.
void dft(const View& x, int axis, bool inverse, const View& out);

}  // namespace alnico::cpu
