#include <filesystem>
#include <fstream>

#include "core/os/cpu_count.h"
#include "core/os/thread.h"
#include "testing.h"

namespace alnico::testing {
namespace {

namespace fs = std::filesystem;

// With these files under the mount point of cgroups.
void expect_cpus(int64_t expected, const std::string& membership,
                 std::initializer_list<std::pair<std::string, std::string>> files) {
  const fs::path root = fs::temp_directory_path() / cat("alnico-cgroup-", std::random_device()());
  for (const auto& [name, text] : files) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  std::ofstream(root / "membership") << membership;
  const int64_t found = cgroup_cpus(root / "membership", root);
  remove_all(root);
  if (found != expected) fail(ErrorKind::runtime, found, " CPUs for ", membership);
}

TEST(cgroup_quotas) {
  expect_cpus(kMaxThreads, "0::/\n", {{"cpu.max", "max 100000"}});
  expect_cpus(3, "0::/a/b\n", {{"a/cpu.max", "250000 100000"}, {"a/b/cpu.max", "800000 100000"}});
  expect_cpus(2, "5:cpuset:/other\n4:cpu,cpuacct:/jobs/7\n0::/\n",
              {{"cpu/cpu.cfs_quota_us", "-1"},
               {"cpu/cpu.cfs_period_us", "100000"},
               {"cpu/other/cpu.cfs_quota_us", "1000"},
               {"cpu/other/cpu.cfs_period_us", "1000"},
               {"cpu/jobs/7/cpu.cfs_quota_us", "2000"},
               {"cpu/jobs/7/cpu.cfs_period_us", "1000"}});
  expect_cpus(4, "3:cpu:/docker/abc\n",
              {{"cpu/cpu.cfs_quota_us", "4000"}, {"cpu/cpu.cfs_period_us", "1000"}});
}

TEST(threads_have_large_stacks) {
  int pages = 0;
  os::Thread([&] {
    volatile char frame[4 << 20];
    for (int end = sizeof frame; end > 0; end -= 4096) {
      frame[end - 1] = 1;
      pages += frame[end - 1];
    }
  });
  if (pages != 1024) fail(ErrorKind::runtime, "the thread touched ", pages, " pages");
}

}  // namespace
}  // namespace alnico::testing
