#include "backends/cuda/discovery.h"

#include <charconv>
#include <optional>
#include <set>

#include "backends/cuda/libraries.h"
#include "core/error.h"

namespace alnico::cuda {
namespace {

constexpr int kLeastMajorVersion = 8;

int start_driver() {
  fork_guard().enter();
  static const int count = [] {
    int found;
    driver().cuInit(0);
    driver().cuDeviceGetCount(&found);
    return found;
  }();
  return count;
}

// How many of the machine's GPUs CUDA_VISIBLE_DEVICES shows, if it is a plain list of them.
std::optional<int> visible_count(int installed) {
  const char* setting = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!setting) return installed;
  std::set<int> listed;
  for (std::string_view rest = setting; !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    int index = -1;
    const char* end = std::from_chars(item.data(), item.data() + item.size(), index).ptr;
    if (end != item.data() + item.size() || index < 0 || index >= installed ||
        !listed.insert(index).second)
      return {};
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
  }
  return listed.size();
}

// The two libraries may number GPUs differently, so this answers only if all of them are usable.
std::optional<int> count_without_starting() try {
  driver();  // It checks the version.
  const Nvml& library = nvml();
  library.nvmlInit_v2();
  unsigned installed = 0;
  bool are_usable = library.nvmlDeviceGetCount_v2.unchecked(&installed) == 0;
  for (unsigned index = 0; are_usable && index < installed; ++index) {
    Handle gpu;
    int major, minor;
    are_usable = library.nvmlDeviceGetHandleByIndex_v2.unchecked(index, &gpu) == 0 &&
                 library.nvmlDeviceGetCudaComputeCapability.unchecked(gpu, &major, &minor) == 0 &&
                 major >= kLeastMajorVersion;
  }
  library.nvmlShutdown();
  return are_usable ? visible_count(installed) : std::nullopt;
} catch (const Error&) {
  return {};
}

bool is_usable(int index) try {
  return usable_architecture(index) > 0;
} catch (const Error&) {  // Asking for it says why.
  return false;
}

}  // namespace

os::ForkGuard& fork_guard() {
  static os::ForkGuard guard;
  return guard;
}

int usable_architecture(int index) {
  const int count = start_driver();
  if (index >= count) fail(ErrorKind::runtime, "the driver has ", count, " GPUs");
  int device, major, minor;
  driver().cuDeviceGet(&device, index);
  driver().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver().cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  if (major < kLeastMajorVersion)
    fail(ErrorKind::runtime, "its compute capability is ", major, ".", minor, ", and ",
         kLeastMajorVersion, ".0 is needed");
  return 10 * major + minor;
}

std::vector<int> usable_gpus() try {
  if (fork_guard().is_forked()) return {};
  static const std::optional<int> known = count_without_starting();
  std::vector<int> indices;
  for (int index = 0; index < (known ? *known : start_driver()); ++index) {
    if (known || is_usable(index)) indices.push_back(index);
  }
  return indices;
} catch (const Error&) {  // There is no driver.
  return {};
}

}  // namespace alnico::cuda
