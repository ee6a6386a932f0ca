// Discrete Fourier transforms.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x (complex); axis, inverse. The unscaled transform, whose exponent is positive if `inverse`.
extern const Op dft;
// x (real); the same. The frequencies of that transform that are not negative.
extern const Op real_dft;
// Such a half; the same, and size, which is the length of the real result.
extern const Op hermitian_dft;

// Each takes x; sizes, axes, norm ("backward", "ortho" or "forward"), inverse. The signal is cut
// or padded to `sizes`, in which -1 keeps an axis as it is. `axes` defaults to the last ones.
extern const Op fft;
// Of a real signal. The result has only the non-negative frequencies along the last of the axes.
extern const Op real_to_hermitian_fft;
// Of such a half, whose last size is that of the real result: by default the even one.
extern const Op hermitian_to_real_fft;

}  // namespace alnico::ops
