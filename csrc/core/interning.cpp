#include "core/interning.h"

#include <cstring>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/device_memory.h"
#include "core/locks.h"

namespace alnico {
namespace {

constexpr int64_t kLeastBytes = 16 << 10;
// A fingerprint reads this many evenly spaced pieces. A match is then compared in full.
constexpr int64_t kSamples = 32, kSampleBytes = 64;

size_t fingerprint(const Storage& storage) {
  size_t hash = storage.bytes;
  for (int64_t i = 0; i < kSamples; ++i) {
    const char* piece = reinterpret_cast<const char*>(storage.data) + storage.bytes / kSamples * i;
    hash = hash_combine(hash, std::hash<std::string_view>()({piece, kSampleBytes}));
  }
  return hash;
}

// It keeps nothing alive.
class Table {
 public:
  std::vector<std::shared_ptr<Storage>> find(size_t key) {
    std::vector<std::shared_ptr<Storage>> alive;
    const std::lock_guard lock(mutex_of(this));
    for (auto [entry, end] = entries_.equal_range(key); entry != end; ++entry) {
      if (auto storage = entry->second.lock()) alive.push_back(std::move(storage));
    }
    return alive;
  }

  void add(size_t key, const std::shared_ptr<Storage>& storage) {
    const std::lock_guard lock(mutex_of(this));
    if (entries_.size() >= 2 * size_after_sweep_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      size_after_sweep_ = entries_.size();
    }
    entries_.emplace(key, storage);
  }

 private:
  std::unordered_multimap<size_t, std::weak_ptr<Storage>> entries_;
  size_t size_after_sweep_ = 0;
};

}  // namespace

Tensor interned(const Tensor& tensor) {
  static Table& table = *new Table;  // Other threads may use it while the process exits.
  const std::shared_ptr<Storage>& own = tensor.storage();
  if (!is_host(tensor) || own->bytes < kLeastBytes) return tensor;
  const size_t key = fingerprint(*own);
  for (const auto& known : table.find(key)) {
    if (known->bytes == own->bytes && std::memcmp(known->data, own->data, own->bytes) == 0)
      return {known, tensor.layout()};
  }
  own->access = Access::frozen;
  table.add(key, own);
  return tensor;
}

}  // namespace alnico
