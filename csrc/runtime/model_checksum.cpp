// Fletcher's checksum, which notices damage at the speed of memory. It is no defence against
// forgery.
#include <cinttypes>
#include <cstring>

#include "core/threads.h"
#include "runtime/model_file.h"

namespace alnico::model_file {
namespace {

constexpr size_t kPieceBytes = 1 << 20;

struct Sums {
  uint64_t a = 0, b = 0;

  void add(uint64_t word) { b += a += word; }
};

// Over 32-bit words, the last of which is filled with zeros.
Sums sum(std::string_view bytes) {
  Sums sums;
  uint32_t word;
  size_t at = 0;
#pragma GCC unroll 8
  for (; at + sizeof(word) <= bytes.size(); at += sizeof(word)) {
    std::memcpy(&word, bytes.data() + at, sizeof(word));
    sums.add(word);
  }
  if (at < bytes.size()) {
    std::memcpy(&(word = 0), bytes.data() + at, bytes.size() - at);
    sums.add(word);
  }
  return sums;
}

}  // namespace

std::string checksum(const Safetensors& contents) {
  std::vector<std::string_view> pieces;
  const auto cut = [&](std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += kPieceBytes)
      pieces.push_back(bytes.substr(at, kPieceBytes));
  };
  cut(contents.metadata.at("graph"));
  for (const auto& [name, tensor] : contents.tensors)
    cut(std::string_view(tensor.data<char>(), tensor.layout().bytes()));

  std::vector<Sums> parts(pieces.size());
  parallel_tasks(pieces.size(), [&](int64_t i) { parts[i] = sum(pieces[i]); });
  const Sums total =
      sum({reinterpret_cast<const char*>(parts.data()), parts.size() * sizeof(Sums)});
  char digits[33];
  std::snprintf(digits, sizeof(digits), "%016" PRIx64 "%016" PRIx64, total.a, total.b);
  return digits;
}

}  // namespace alnico::model_file
