#pragma once

#include "backends/cuda/program.h"
#include "core/cache.h"

namespace alnico::cuda {

// Single calls. Writing a kernel's text takes longer than launching it, so their plans are kept.
class Eager {
 public:
  explicit Eager(Context& context) : context_(context) {}

  // As those of `Backend` and `DeviceMemory`. Both tensors of the copy are on the GPU.
  Tensors evaluate(Call call, Types results);
  void copy(const Tensor& target, const Tensor& source);

  void clear() { plans_.clear(); }

 private:
  static constexpr size_t kMaxPlans = 2048;

  // All that a plan depends on.
  struct Key {
    const Op* op;  // Null for a copy.
    Attrs attrs;
    std::vector<int64_t> numbers = {};

    void add(const Tensor& operand);
    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const;
  };

  Context& context_;
  Cache<Key, EagerPlan, Hash> plans_{kMaxPlans};
};

}  // namespace alnico::cuda
