#include "core/device.h"

#include <charconv>

#include "core/error.h"

namespace alnico {

Device parse_device(std::string_view name) {
  if (name == "cpu") return {};
  if (name == "metal") return {Device::Kind::metal};
  if (name == "cuda") return {Device::Kind::cuda};
  if (name.starts_with("cuda:")) {
    const char* last = name.data() + name.size();
    int index = -1;
    if (std::from_chars(name.data() + 5, last, index).ptr == last && index >= 0) {
      return {Device::Kind::cuda, index};
    }
  }
  fail(ErrorKind::value, "unknown device '", name,
       "'; expected 'cpu', 'metal', 'cuda' or 'cuda:N'");
}

std::string to_string(Device device) {
  if (device.kind == Device::Kind::cuda) return cat("cuda:", device.index);
  return device.kind == Device::Kind::metal ? "metal" : "cpu";
}

}  // namespace alnico
