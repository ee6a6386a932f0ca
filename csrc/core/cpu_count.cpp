#include "core/cpu_count.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>

#if defined(__linux__)
#include <sched.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#include "core/shape.h"

namespace alnico {
namespace {

#if defined(__linux__)

// The tightest CPU quota of this process's cgroup and its ancestors.
int64_t cgroup_cpus() {
  int64_t cpus = kMaxThreads;
  const auto limit = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cpus = std::min(cpus, ceil_div(quota, period));
  };
  int64_t quota = 0, period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  limit(quota, period);

  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3);; path.resize(path.rfind('/'))) {
      if (std::ifstream(cat("/sys/fs/cgroup", path, "/cpu.max")) >> quota >> period)
        limit(quota, period);
      if (path.empty()) break;
    }
  }
  return cpus;
}

#endif

int64_t usable_cpus() {
  int cpus = static_cast<int>(std::thread::hardware_concurrency());
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
  return std::min<int64_t>(cpus, cgroup_cpus());
#elif defined(__APPLE__)
  // Performance cores only: the others would hold every step up.
  size_t size = sizeof cpus;
  sysctlbyname("hw.perflevel0.physicalcpu", &cpus, &size, nullptr, 0);
#endif
  return cpus;
}

}  // namespace

int default_thread_count() {
  const char* setting = std::getenv("ALNICO_NUM_THREADS");
  if (!setting || !*setting)
    return static_cast<int>(std::clamp<int64_t>(usable_cpus(), 1, kMaxThreads));
  char* end;
  const long count = std::strtol(setting, &end, 10);
  if (*end || count < 1 || count > kMaxThreads) {
    fail(ErrorKind::value, "ALNICO_NUM_THREADS must be from 1 to ", kMaxThreads, ", got '", setting,
         "'");
  }
  return static_cast<int>(count);
}

}  // namespace alnico
