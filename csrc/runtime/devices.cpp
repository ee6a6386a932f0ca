#include "runtime/devices.h"

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/simd.h"
#include "backends/cuda/backend.h"
#include "backends/metal/backend.h"
#include "core/device_memory.h"

namespace alnico {

namespace {

[[maybe_unused]] const bool installed = [] {
  set_memory_finder([](Device device) -> const DeviceMemory& {
    return dynamic_cast<const DeviceMemory&>(backend_for(device));
  });
  return true;
}();

}  // namespace

std::vector<Device> usable_devices() {
  std::vector<Device> devices = {Device()};
  try {
    metal::backend();
    devices.push_back(metal::kDevice);
  } catch (const Error&) {  // Asking for it says why.
  }
  std::ranges::copy(cuda::usable_devices(), std::back_inserter(devices));
  return devices;
}

const Backend& backend_for(Device device) {
  if (device.kind == Device::Kind::cpu) return cpu::backend();
  try {
    if (device.kind == Device::Kind::cuda) return cuda::backend(device.index);
    return metal::backend();
  } catch (Error& error) {
    error.add_context(cat("device '", device, "' is not usable"));
    throw;
  }
}

void limit_caches(int64_t bytes) {
  set_cache_limit(bytes);
  metal::set_cache_limit(bytes);
}

void trim_devices() {
  trim_cache();
  metal::trim();
  cuda::trim();
}

void set_package_folders(std::vector<std::string> folders) {
  cuda::set_package_folders(std::move(folders));
}

std::string cpu_instruction_set() { return cpu::simd().name; }

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Simd* set : cpu::usable_simd()) names.push_back(set->name);
  return names;
}

}  // namespace alnico
