#include "passes/differentiate_indexing.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/shape.h"

namespace alnico {
namespace {

// Larger parts of an axis, such as those of a split, are quicker to add densely than to scatter.
constexpr int64_t kLeastPartsOfAxis = 16;
// It bounds the recursion of `added_to`.
constexpr int kMaxViewDepth = 8;

// The positions that a pick or a slice reads, or null if they are unknown or many.
Value sliced_positions(const Call& call, int axis) {
  const Dim& size = call[0].size(axis);
  if (!size.known()) return {};
  const auto [start, length, step] = call.op == &ops::pick
                                         ? ops::SliceRange{call.attr("index").dim(), 1, 1}
                                         : ops::resolve_slice(size, call.attrs);
  if (!start.known() || !length.known() || length.value() > size.value() / kLeastPartsOfAxis)
    return {};
  const Tensor positions = Tensor::empty(DType::int64, {length.value()});
  for (int64_t i = 0; i < length.value(); ++i)
    positions.data<int64_t>()[i] = start.value() + i * step;
  return positions;
}

Value concatenated(const Values& parts, int axis) {
  return parts.size() == 1 ? parts[0] : ops::concat(parts, {{"axis", axis}});
}

// Takes what a reshape, a permutation or a copy gave back to the arrangement of its operand.
Value undone(const Call& call, const Value& result) {
  if (call.op != &ops::permute_dims) return ops::with_shape(result, call[0].shape());
  return ops::in_order(result, ops::inverse_order(call.attr("axes").integers()));
}

}  // namespace

void Cotangent::add(const Value& term) { dense_ = dense_ ? dense_ + term : term; }

bool Cotangent::add_lookup(const Backward& call, const Value& term) {
  const Op* op = call.op;
  if (op != &ops::take && op != &ops::take_along_axis && op != &ops::pick && op != &ops::slice)
    return false;
  const int axis = call.attr("axis").integer();
  if (op == &ops::take_along_axis) {
    patches_.push_back({axis, call[1], call.cotangent(), term});
    return true;
  }
  const Value indices = op == &ops::take ? ops::flatten(call[1]) : sliced_positions(call, axis);
  if (!indices) return false;
  Dims slices = call[0].shape();
  slices[axis] = indices.size(0);
  patches_.push_back({axis, indices, ops::with_shape(call.cotangent(), slices), term});
  return true;
}

bool Cotangent::can_pass(const Op& op) const {
  return !dense_ && depth_ < kMaxViewDepth &&
         (&op == &ops::reshape || &op == &ops::permute_dims || &op == &ops::copy);
}

void Cotangent::add_through(const Call& call, Cotangent of_result) {
  depth_ = std::max(depth_, of_result.depth_ + 1);
  views_.push_back({call, std::move(of_result)});
}

const Value& Cotangent::total(const Type& type) {
  if (patches_.empty() && views_.empty()) return dense_;
  if (!dense_ && views_.empty() && patches_.size() == 1) {
    dense_ = patches_[0].term;
  } else if (!dense_ && patches_.empty() && views_.size() == 1) {
    auto& [call, of_result] = views_[0];
    dense_ = undone(call, of_result.total(emit(call)[0].type()));
  } else {
    dense_ = added_to(dense_ ? dense_ : ops::zeros(type));
  }
  patches_.clear();
  views_.clear();
  return dense_;
}

Value Cotangent::added_to(Value total) const {
  // One scatter takes all the patches that lie along one axis in the same way.
  struct Group {
    Values indices, values;
  };
  std::map<std::pair<int, bool>, Group> groups;
  for (const Patch& patch : patches_) {
    Group& group = groups[{patch.axis, patch.indices.rank() == 1}];
    group.indices.push_back(patch.indices);
    group.values.push_back(patch.values);
  }
  for (const auto& [way, group] : groups) {
    const auto [axis, takes_slices] = way;
    const Op& write = takes_slices ? ops::index_reduce : ops::scatter;
    total = write({total, concatenated(group.indices, takes_slices ? 0 : axis),
                   concatenated(group.values, axis)},
                  {{"axis", axis}, {"reduce", ops::Reduce::sum}});
  }
  for (const auto& [call, of_result] : views_) {
    const Value viewed = call.op == &ops::copy ? total : (*call.op)({total}, call.attrs);
    total = undone(call, of_result.added_to(viewed));
  }
  return total;
}

}  // namespace alnico
