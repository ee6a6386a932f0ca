#include "runtime/devices.h"

#include "core/device_memory.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/simd.h"

namespace alnico {

namespace {

[[maybe_unused]] const bool installed = [] {
  set_memory_finder([](Device device) -> const DeviceMemory& {
    return dynamic_cast<const DeviceMemory&>(backend_for(device));
  });
  return true;
}();

}  // namespace

std::vector<Device> usable_devices() { return {Device()}; }

const Backend& backend_for(Device device) {
  if (device.kind != Device::Kind::cpu) {
    fail(ErrorKind::runtime, "device '", device, "' is not usable: this build of alnico has no ",
         device.kind == Device::Kind::metal ? "Metal" : "CUDA", " back end");
  }
  return cpu::backend();
}

std::string cpu_instruction_set() { return cpu::simd().name; }

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Simd* set : cpu::usable_simd()) names.push_back(set->name);
  return names;
}

}  // namespace alnico
