// The files of kernels/, which the build embeds for NVRTC.
#pragma once

#include <span>

namespace alnico::cuda {

struct KernelHeader {
  const char *name, *text;
};

std::span<const KernelHeader> kernel_headers();

}  // namespace alnico::cuda
