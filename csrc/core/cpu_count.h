#pragma once

namespace alnico {

inline constexpr int kMaxThreads = 1024;

// ALNICO_NUM_THREADS if it is set, else the number of CPUs that this process may keep busy.
int default_thread_count();

}  // namespace alnico
