#pragma once

#include <deque>
#include <span>

#include "backends/cuda/libraries.h"

namespace alnico::cuda {

// Times steps on the GPU.
class Stopwatch {
 public:
  void mark(Handle stream) {
    driver().cuEventCreate(events_.emplace_back(driver().cuEventDestroy_v2).out(), 0);
    driver().cuEventRecord(events_.back(), stream);
  }

  // Each step has a mark before it and one after, and has finished.
  void read(std::span<double> seconds) const {
    for (size_t i = 0; i < seconds.size(); ++i) {
      float milliseconds;
      driver().cuEventElapsedTime_v2(&milliseconds, events_[2 * i], events_[2 * i + 1]);
      seconds[i] = milliseconds / 1e3;
    }
  }

 private:
  std::deque<Owned> events_;
};

}  // namespace alnico::cuda
