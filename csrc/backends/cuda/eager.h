#pragma once

#include "backends/cuda/program.h"

namespace alnico::cuda {

// Single calls. Writing a kernel's text takes longer than launching it, so their plans are kept.
class Eager {
 public:
  explicit Eager(Context& context) : context_(context) {}

  // As those of `Backend` and `DeviceMemory`. Both tensors of the copy are on the GPU.
  Tensors evaluate(Call call, Types results);
  void copy(const Tensor& target, const Tensor& source);

  void clear();

 private:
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
  using Plans = std::unordered_map<Key, EagerPlan, Hash>;

  EagerPlan plan(const Key& key, FunctionRef<Schedule()> schedule);

  Context& context_;
  std::mutex mutex_;
  Plans recent_, older_;
};

}  // namespace alnico::cuda
