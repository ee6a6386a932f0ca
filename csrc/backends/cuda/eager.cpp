#include "backends/cuda/eager.h"

#include <cstring>

#include "core/device_memory.h"

namespace alnico::cuda {
namespace {

constexpr size_t kMostRecentPlans = 1024;

}  // namespace

void Eager::Key::add(const Tensor& operand) {
  const auto& [dtype, shape, strides, offset] = operand.layout();
  numbers.insert(numbers.end(), {is_host(operand), static_cast<int64_t>(dtype), shape.size()});
  for (const Shape* part : {&shape, &strides})
    numbers.insert(numbers.end(), part->begin(), part->end());
  int64_t rest[3] = {};
  if (!is_host(operand)) {
    rest[0] = offset, rest[1] = slack_bytes(operand), rest[2] = operand.storage()->bytes;
  } else if (operand.size() > 0) {
    std::memcpy(rest, operand.data(), size_of(dtype));
  }
  numbers.insert(numbers.end(), rest, std::end(rest));
}

size_t Eager::Hash::operator()(const Key& key) const {
  size_t hash = std::hash<const Op*>()(key.op);
  for (const auto& entry : key.attrs) hash = hash * 1000003 + entry.value.hash();
  for (int64_t number : key.numbers) hash = hash * 1000003 + number;
  return hash;
}

Tensors Eager::evaluate(Call call, Types results) {
  if (const auto measure = find_rule(*call.op)->measure) results[0].shape = to_dims(measure(call));
  Key key{call.op, call.attrs};
  Tensors inputs;
  for (Value& input : call.inputs) {
    // Single numbers become part of the plan.
    if (input.tensor().layout().without_repeats().size() != 1)
      input = to_device(input.tensor(), context_.device());
    if (!is_host(input.tensor())) inputs.push_back(input.tensor());
    key.add(input.tensor());
  }
  for (const Dim& size : results[0].shape) key.numbers.push_back(size.value());
  return plan(key, [&] { return schedule_call(call, results); })(inputs);
}

void Eager::copy(const Tensor& target, const Tensor& source) {
  Key key{nullptr, {}};
  key.add(target);
  key.add(source);
  plan(key, [&] { return schedule_copy(target, source); })({source, target});
  context_.hand_on({&source, 1}, {&target, 1});
}

// A plan lasts until twice the limit of others have been made without its being used.
EagerPlan Eager::plan(const Key& key, FunctionRef<Schedule()> schedule) {
  Plans dropped;
  std::unique_lock lock(mutex_);
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
  auto old = older_.extract(key);
  lock.unlock();
  const EagerPlan made = old ? old.mapped() : make_eager_plan(context_, schedule());
  lock.lock();
  if (recent_.size() == kMostRecentPlans)
    dropped = std::exchange(older_, std::exchange(recent_, {}));
  recent_.emplace(key, made);
  return made;
}

void Eager::clear() {
  const std::lock_guard lock(mutex_);
  recent_.clear();
  older_.clear();
}

}  // namespace alnico::cuda
