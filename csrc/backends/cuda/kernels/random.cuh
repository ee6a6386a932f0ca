// The Philox 4x32 generator. Its constants come from core/philox.h.
#pragma once

#include "geometry.cuh"

// A thread makes four words, and the one after the last writes the next state. A state is the two
// halves of a counter, and a key.
template <int kRounds, uint32 kFactor0, uint32 kFactor1, uint32 kKeyStep0, uint32 kKeyStep1>
void random_bits(const uint64* state, uint32* out, Count count, uint64* next_state) {
  const Count i = thread_index();
  const uint64 low = state[0] + i, high = state[1] + (low < i), key = state[2];
  if (4 * i >= count) {
    next_state[0] = low;
    next_state[1] = high;
    next_state[2] = key;
    return;
  }
  uint32 words[4] = {uint32(low), uint32(low >> 32), uint32(high), uint32(high >> 32)};
#pragma unroll
  for (uint32 round = 0; round < kRounds; ++round) {
    const uint64 a = uint64(words[0]) * kFactor0, b = uint64(words[2]) * kFactor1;
    words[0] = uint32(b >> 32) ^ words[1] ^ (uint32(key) + round * kKeyStep0);
    words[2] = uint32(a >> 32) ^ words[3] ^ (uint32(key >> 32) + round * kKeyStep1);
    words[1] = b;
    words[3] = a;
  }
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (4 * i + k < count) out[4 * i + k] = words[k];
  }
}
