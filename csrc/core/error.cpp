#include "core/error.h"

namespace alnico {

const char* Error::what() const noexcept { return message_.c_str(); }

}  // namespace alnico
