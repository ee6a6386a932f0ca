// The safetensors format: an 8-byte length, a JSON header of that length, and the tensors' bytes.
#pragma once

#include <map>
#include <set>

#include "core/tensor.h"

namespace alnico {

// The format's own limit.
inline constexpr int64_t kMaxSafetensorsHeader = 100'000'000;

struct Safetensors {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Both validate the whole header before they allocate a tensor. The tensors own their memory, or
// with `map` are read-only views of the file wherever it aligns them. Given `names`, only the
// tensors among those are read, and the others may have types that alnico lacks.
Safetensors load_safetensors(const std::string& path, bool map = false,
                             const std::set<std::string>* names = nullptr);
Safetensors parse_safetensors(std::string_view bytes);

// Both take host tensors with any strides. The file is replaced atomically.
void save_safetensors(const std::string& path, const Safetensors& contents);
std::string format_safetensors(const Safetensors& contents);

}  // namespace alnico
