// The CPU thread pool.
#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace alnico {

// Starts as ALNICO_NUM_THREADS, else as the CPUs that affinity and cgroups allow.
int thread_count();
void set_thread_count(int count);

// The threads that a parallel loop started here can use: 1 inside another one.
int available_threads();

// Runs `task(i)` for each i in [0, count) and rethrows the first exception. Each thread starts on
// its own share of the indices, so neighbouring tasks tend to share a cache. While the pool serves
// one caller, others run their tasks themselves.
void parallel_tasks(int64_t count, FunctionRef<void(int64_t)> task);

// Runs `body(begin, end)` over parts of [0, count). `cost` is the work per index, in units of one
// simple operation on one element; loops too cheap to share run at once. The parts depend on the
// thread count, so results must not depend on the parts.
void parallel_for(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body);

// While one exists, workers that served this thread sleep at once instead of spinning for more.
class EfficiencyScope {
 public:
  explicit EfficiencyScope(bool enabled);
  EfficiencyScope(const EfficiencyScope&) = delete;
  ~EfficiencyScope();

 private:
  bool previous_;
};

}  // namespace alnico
