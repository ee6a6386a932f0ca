#include "core/os/paths.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/error.h"

namespace alnico::os {

void exchange_paths(const std::string& first, const std::string& second) {
#if defined(__APPLE__)
  const int status = renamex_np(first.c_str(), second.c_str(), RENAME_SWAP);
#else
  const int status = renameat2(AT_FDCWD, first.c_str(), AT_FDCWD, second.c_str(), RENAME_EXCHANGE);
#endif
  if (status != 0) fail(ErrorKind::io, "cannot replace it: ", std::strerror(errno));
}

}  // namespace alnico::os
