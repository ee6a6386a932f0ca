// How many threads are worth starting.
#pragma once

#include <cstdint>
#include <string>

namespace alnico {

inline constexpr int kMaxThreads = 1024;

// ALNICO_NUM_THREADS if it is set, else the number of CPUs that this process may keep busy.
int default_thread_count();

// The tightest CPU quota among the cgroups that the file `membership` lists and their ancestors,
// rounded up. It is kMaxThreads if there is none.
int64_t cgroup_cpus(const std::string& membership, const std::string& mount);

}  // namespace alnico
