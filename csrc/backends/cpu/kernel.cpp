#include "backends/cpu/kernel.h"

#include "core/arrangement.h"

namespace alnico::cpu {
namespace {

auto& registry() {
  static std::unordered_map<const Op*, Kernel> kernels;
  return kernels;
}

}  // namespace

bool Kernel::supports(const Call& call) const {
  if (accepts && !accepts(call)) return false;
  if (tile) return tile(call.inputs.back().dtype(), call.attrs) != nullptr;
  return !reducer || reducer(call[0].dtype()).rows != nullptr;
}

Layout Kernel::result_layout(Views inputs, const Attrs& attrs, const Type& result) const {
  const Shape shape = to_shape(result.shape);
  if (tile) return Layout::dense(result.dtype, shape, leading_order(inputs, shape));
  if (reducer)
    return Layout::dense(result.dtype, shape, reduced_order(inputs[0].memory_order(), attrs));
  return order ? Layout::dense(result.dtype, shape, order(inputs, attrs, shape))
               : Layout::contiguous(result.dtype, shape);
}

Registration::Registration(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) registry().emplace(&entry.op, entry.kernel);
}

const Kernel* find_kernel(const Op& op) {
  const auto found = registry().find(&op);
  return found == registry().end() ? nullptr : &found->second;
}

Shape reduced_order(const Shape& order, const Attrs& attrs) {
  if (attrs["keepdims"].flag()) return order;
  const Shape axes = attrs["axes"].integers();
  Shape kept;
  for (int64_t axis : order) {
    if (!axes.contains(axis))
      kept.push_back(axis - std::ranges::count_if(axes, [&](int64_t gone) { return gone < axis; }));
  }
  return kept;
}

}  // namespace alnico::cpu
