// The constants of the Philox 4x32-10 generator (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include <cstdint>

namespace alnico {

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxFactors[2] = {0xD2511F53, 0xCD9E8D57};
inline constexpr uint32_t kPhiloxKeySteps[2] = {0x9E3779B9, 0xBB67AE85};

}  // namespace alnico
