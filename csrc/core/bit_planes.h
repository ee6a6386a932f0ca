// How integer codes of 2 to 8 bits are packed into bytes.
//
// A code is cut into planes whose widths are the powers of two that add up to its bits: 6 bits are
// a plane of 4 and a plane of 2. The widest plane has the lowest bits. A row holds its planes one
// after another, widest first, and each plane fills its bytes from the lowest bit up. So codes of
// 2, 4 and 8 bits lie as they do in ONNX.
#pragma once

namespace alnico {

inline constexpr int kFewestCodeBits = 2, kMostCodeBits = 8;
inline constexpr int kPlaneWidths[] = {8, 4, 2, 1};

// For a plane that codes of `bits` have: the lowest of a code's bits that it holds. A row of n
// codes has n * plane_shift / 8 bytes before that plane.
static constexpr int plane_shift(int bits, int width) { return bits & -(2 * width); }

}  // namespace alnico
