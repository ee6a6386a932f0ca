#include "core/os/cpu_count.h"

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

// The CPUs that one cgroup's quota allows, in the files of either version.
int64_t quota_of(const std::string& folder) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kMaxThreads;
}

int64_t usable_cpus() {
  int cpus = static_cast<int>(std::thread::hardware_concurrency());
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
  return std::min<int64_t>(cpus, cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup"));
#elif defined(__APPLE__)
  // Performance cores only: the others would hold every step up.
  size_t size = sizeof cpus;
  sysctlbyname("hw.perflevel0.physicalcpu", &cpus, &size, nullptr, 0);
#endif
  return cpus;
}

}  // namespace

int64_t cgroup_cpus(const std::string& membership, const std::string& mount) {
  int64_t cpus = kMaxThreads;
  std::ifstream groups(membership);
  // Each line is "number:controllers:path". Version 2 lists no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool limits_cpu = cat(",", controllers, ",").find(",cpu,") != std::string::npos;
    if (!(controllers.empty() || limits_cpu) || !path.starts_with('/')) continue;
    const std::string root = limits_cpu ? mount + "/cpu" : mount;
    // A container mounts its own cgroup as the root, so the folders nearer the leaf may not exist.
    for (;; path.resize(path.rfind('/'))) {
      cpus = std::min(cpus, quota_of(root + path));
      if (path.empty()) break;
    }
  }
  return cpus;
}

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
