#include "core/error.h"

namespace alnico {

const char* Error::what() const noexcept { return message_.c_str(); }

std::string concatenated(std::initializer_list<std::string_view> parts) {
  size_t size = 0;
  for (std::string_view part : parts) size += part.size();
  std::string text;
  text.reserve(size);
  for (std::string_view part : parts) text += part;
  return text;
}

}  // namespace alnico
