// Special functions, with SciPy's definitions.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op lgamma;   // log(abs(gamma(x)))
extern const Op digamma;  // Its derivative.
extern const Op erfinv;

}  // namespace alnico::ops
