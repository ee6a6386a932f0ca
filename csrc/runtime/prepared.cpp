#include "runtime/prepared.h"

#include <unordered_map>
#include <unordered_set>

#include "core/interning.h"
#include "core/locks.h"

namespace alnico {
namespace {

// `mutex_of` it also guards the members of those that it lists.
auto& families() {
  static auto& instance = *new std::unordered_map<size_t, std::unordered_set<Prepared*>>;
  return instance;
}

}  // namespace

Prepared::Prepared(const Function& function) {
  std::vector<bool> is_assigned(function.variables.size());
  for (int index : function.assigned) is_assigned[index] = true;
  for (size_t i = 0; i < is_assigned.size(); ++i) {
    if (!is_assigned[i])
      family_ = hash_combine(family_, reinterpret_cast<uintptr_t>(function.variables[i].get()));
  }
  const std::lock_guard lock(mutex_of(&families()));
  families()[family_].insert(this);
}

Prepared::~Prepared() {
  const std::lock_guard lock(mutex_of(&families()));
  const auto family = families().find(family_);
  family->second.erase(this);
  if (family->second.empty()) families().erase(family);
}

Tensors Prepared::get(uint64_t version, FunctionRef<Tensors()> compute) {
  std::vector<Tensors> stale;  // Freed without the lock.
  std::unique_lock lock(mutex_of(&families()));
  if (version_ == version) return tensors_;
  for (Prepared* member : families()[family_]) {
    if (!member->version_ || member->version_ == version) continue;
    member->version_.reset();
    stale.push_back(std::exchange(member->tensors_, {}));
  }
  lock.unlock();
  stale.clear();

  Tensors fresh = compute();
  for (Tensor& tensor : fresh) tensor = interned(tensor);
  lock.lock();
  stale.push_back(std::exchange(tensors_, fresh));
  version_ = version;
  return fresh;
}

}  // namespace alnico
