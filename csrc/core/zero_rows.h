#pragma once

namespace alnico {

// The rows of attention whose weights become 0 in place of NaN.
enum class ZeroRows {
  none,
  masked,  // Those in which every score is -inf.
  nan,     // All that would be NaN.
};

}  // namespace alnico
