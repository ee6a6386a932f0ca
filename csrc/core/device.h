#pragma once

#include <string>
#include <string_view>

namespace alnico {

struct Device {
  enum class Kind { cpu, metal, cuda };
  Kind kind = Kind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

// Reads "cpu", "metal", "cuda" or "cuda:N". The device need not be usable.
Device parse_device(std::string_view name);
std::string to_string(Device device);

}  // namespace alnico
