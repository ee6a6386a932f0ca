#include "ops/random.h"

#include <numbers>

#include "backends/cpu/bind/tiles.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

void run_bits(const Launch& launch) {
  const Readable given = Readable::contiguous(launch.inputs[0]);
  const uint64_t* state = given.data<uint64_t>();
  const int64_t count = launch.outputs[0].size(), blocks = ceil_div(count, 4);
  parallel_for(blocks, 16, [&](int64_t first, int64_t last) {
    simd().philox(launch.outputs[0].data<uint32_t>() + 4 * first,
                  std::min(4 * last, count) - 4 * first, state, first);
  });
  uint64_t* next = launch.outputs[1].data<uint64_t>();
  next[0] = state[0] + blocks;
  next[1] = state[1] + (next[0] < state[0]);
  next[2] = state[2];
}

// Halley's method, from Hastings' approximation, whose error is below 5e-4.
template <class T>
T normal_quantile(T p) {
  using namespace std::numbers;
  const double tail = std::min<double>(p, 1.0 - p), t = std::sqrt(-2 * std::log(tail));
  if (tail == 0) return p == 0 ? -INFINITY : INFINITY;
  double x = (2.515517 + t * (0.802853 + t * 0.010328)) /
                 (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) -
             t;
  for (int step = 0; step < (std::is_same_v<T, float> ? 1 : 2); ++step) {
    const double density = std::exp(-x * x / 2) * inv_sqrtpi / sqrt2;
    const double newton = (std::erfc(-x / sqrt2) / 2 - tail) / density;
    x -= newton / (1 + x * newton / 2);
  }
  return static_cast<T>(p < 0.5 ? x : -x);
}

const Registration random_operations = {
    {ops::random_bits, {.run = run_bits}},
    {ops::normal_quantile, elementwise<kFloat>([](auto p) { return normal_quantile(p); })},
};

}  // namespace
}  // namespace alnico::cpu
