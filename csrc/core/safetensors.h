// The safetensors format: an 8-byte length, a JSON header of that length, and the tensors' bytes.
#pragma once

#include <map>

#include "core/tensor.h"

namespace alnico {

// The format's own limit.
inline constexpr int64_t kMaxSafetensorsHeader = 100'000'000;

struct Safetensors {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Validates the whole header before it allocates a tensor. The tensors own their memory.
Safetensors load_safetensors(const std::string& path);

// Takes host tensors with any strides, and replaces the file atomically.
void save_safetensors(const std::string& path, const Safetensors& contents);

}  // namespace alnico
