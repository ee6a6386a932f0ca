// Which keys each query of an attention sees.
#pragma once

#include "geometry.cuh"

// Query i sees the keys in (start + i - window, start + i].
struct Causal {
  Index start, window;

  Index first_key(Index query) const { return max(start + query - window + 1, Index(0)); }
  Index end_key(Index query) const { return start + query + 1; }
  Index first_query(Index key) const { return max(key - start, Index(0)); }
};

// For a start that data give. `far` is beyond any cache, and yet safe to add to.
inline Causal causal_from(int64 start, Index window, Index far) {
  return {Index(max(min(start, int64(far)), int64(-far))), window};
}

// Every query sees every key.
struct Unrestricted {
  Index length;

  Index first_key(Index) const { return 0; }
  Index end_key(Index) const { return length; }
  Index first_query(Index) const { return 0; }
};
