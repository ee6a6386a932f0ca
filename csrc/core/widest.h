// Plain loops that the compiler vectorises. On x86 it may assume only SSE2, so they are compiled a
// second time, for AVX2. Both forms give the same results.
#pragma once

#include "core/os/cpu_features.h"

namespace alnico {

#if defined(__x86_64__)
template <auto function, class... Arguments>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(Arguments... arguments) {
  function(arguments...);
}
#endif

// The form of a function that suits this processor.
template <auto function>
auto widest() {
  auto chosen = function;
#if defined(__x86_64__)
  if (os::cpu_features().avx2_fma) chosen = with_avx2<function>;
#endif
  return chosen;
}

}  // namespace alnico
