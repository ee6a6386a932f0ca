#include "backends/cuda/eager.h"

#include <cstring>

#include "core/device_memory.h"

namespace alnico::cuda {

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
  return hash_numbers(hash_combine(std::hash<const Op*>()(key.op), key.attrs.hash()), key.numbers);
}

Tensors Eager::evaluate(Call call, Types results) {
  if (const auto measure = find_implementation(*call.op)->measure)
    results[0].shape = to_dims(measure(call));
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
  const auto plan = [&] { return make_eager_plan(context_, Lowering().lower_call(call, results)); };
  return plans_.get(key, plan)(inputs);
}

void Eager::copy(const Tensor& target, const Tensor& source) {
  Key key{nullptr, {}};
  key.add(target);
  key.add(source);
  const auto plan = [&] {
    return make_eager_plan(context_, Lowering().lower_copy(target, source));
  };
  plans_.get(key, plan)({source, target});
  context_.propagate_errors({&source, 1}, {&target, 1});
}

}  // namespace alnico::cuda
