// How each operation takes one more leading axis. Primitives need a rule. A composite has one only
// to keep its kernel or its gradient, and is otherwise decomposed.
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/arrange.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/factorization.h"
#include "ops/fourier.h"
#include "ops/gather.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/manipulation.h"
#include "ops/normalization.h"
#include "ops/norms.h"
#include "ops/quantized_matrix.h"
#include "ops/reduction.h"
#include "ops/scan.h"
#include "ops/solving.h"
#include "ops/sorting.h"
#include "passes/batch.h"
#include "passes/calls.h"

namespace alnico::ops {
namespace {

using BatchingRule = Values (*)(Call, const Batch&);

int item_rank(const Batch& batch, int i) { return batch.values[i].rank() - batch.is_mapped[i]; }

int highest_rank(const Batch& batch) {
  int rank = 0;
  for (int i = 0; i < batch.values.size(); ++i) rank = std::max(rank, item_rank(batch, i));
  return rank;
}

bool maps_only_first(const Batch& batch) {
  return !flags_between(batch.is_mapped, 1, batch.is_mapped.size()).contains(true);
}

// A mapped value whose items have leading axes of size 1, up to a rank.
Value with_item_rank(const Value& x, int rank) {
  return x.rank() > rank ? x : with_axes(x, axis_range(1, rank - x.rank() + 2));
}

Value moved(const Value& x, int source, int destination) {
  return moveaxis({x}, {{"source", source}, {"destination", destination}});
}

// Joins an axis with the next, and the reverse.
Value merged(const Value& x, int axis) {
  Dims shape = x.shape();
  shape[axis] = shape[axis] * shape[axis + 1];
  shape.erase(axis + 1);
  return with_shape(x, shape);
}

Value split(const Value& x, int axis, const Dim& outer, const Dim& inner) {
  Dims shape = x.shape();
  shape[axis] = inner;
  shape.insert(axis, outer);
  return with_shape(x, shape);
}

void prepend(Call& call, std::string_view name, const Dim& first) {
  call.attrs.set(name, joined({first}, call.attr(name).dims()));
}

void shift_axes(Call& call) {
  Dims axes = call.attr("axes").dims();
  for (Dim& axis : axes) axis = axis + 1;
  call.attrs.set("axes", axes);
}

// For an operation that treats all leading axes of its first operand alike.
Values unchanged(Call call, const Batch& batch) {
  return maps_only_first(batch) ? emit(std::move(call)) : Values();
}

// For one whose operands' leading axes broadcast.
Values broadcasting(Call call, const Batch& batch) {
  const int rank = highest_rank(batch);
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (batch.is_mapped[i]) call.inputs[i] = with_item_rank(call[i], rank);
  }
  return emit(std::move(call));
}

Values broadcasting_all(Call call, const Batch& batch) {
  call.inputs = batch.all_mapped();
  return broadcasting(call, mapped_batch(call.inputs, batch.size));
}

Values with_shared_tolerance(Call call, const Batch& batch) {
  return batch.is_mapped.back() ? Values() : broadcasting(std::move(call), batch);
}

Values along_axis(Call call, const Batch& batch) {
  if (call.attr("axis").is_none()) return {};
  call.inputs = batch.all_mapped();
  call.attrs.set("axis", call.attr("axis").dim() + 1);
  return emit(std::move(call));
}

Values over_axes(Call call, const Batch&) {
  shift_axes(call);
  return emit(std::move(call));
}

Values to_shape_attribute(Call call, const Batch& batch) {
  prepend(call, "shape", batch.size);
  return emit(std::move(call));
}

// For one whose operands all have a batch as their first axis already.
Values merging(Call call, const Batch& batch) {
  call.inputs = batch.all_mapped();
  const Dim own = call[0].size(1);
  for (Value& input : call.inputs) input = merged(input, 0);
  return {split(emit(std::move(call))[0], 0, batch.size, own)};
}

Values batch_permute_dims(Call call, const Batch&) {
  shift_axes(call);
  prepend(call, "axes", 0);
  return emit(std::move(call));
}

Values batch_broadcast_to(Call call, const Batch& batch) {
  call.inputs[0] = with_item_rank(call[0], call.attr("shape").dims().size());
  return to_shape_attribute(std::move(call), batch);
}

Values batch_sum_to(Call call, const Batch& batch) {
  const Dims& shape = call.attr("shape").dims();
  const Dims padded = joined(Dims(item_rank(batch, 0) - shape.size(), 1), shape);
  return {
      with_shape(sum_to_shape(call[0], joined({batch.size}, padded)), joined({batch.size}, shape))};
}

Values batch_pad(Call call, const Batch& batch) {
  prepend(call, "before", 0);
  prepend(call, "after", 0);
  return unchanged(std::move(call), batch);
}

Values batch_interleave(Call call, const Batch& batch) {
  const int rank = item_rank(batch, 0);
  Dims starts = call.attr("starts").dims();
  for (int part = call.inputs.size() - 1; part >= 0; --part) starts.insert(part * rank, 0);
  call.attrs.set("starts", starts);
  prepend(call, "steps", 1);
  call.inputs = batch.all_mapped();
  return to_shape_attribute(std::move(call), batch);
}

Values batch_take(Call call, const Batch& batch) {
  const int axis = call.attr("axis").integer();
  if (!batch.is_mapped[0]) return {moved(emit(std::move(call))[0], axis, 0)};
  if (!batch.is_mapped[1]) return {take(call.inputs, {{"axis", axis + 1}})};
  return {gather(call.inputs, {{"axis", axis + 1}, {"batch_dims", 1}})};
}

// A stable sort of each item's values together with its sorted ones tells how many lie before each.
Values batch_searchsorted(Call call, const Batch& batch) {
  if (!batch.is_mapped[0]) return emit(std::move(call));
  const Value queries = batch.mapped(1);
  const Dim count = product(batch.item_shape(1)), length = call[0].size(1);
  const Value flat = with_shape(queries, {batch.size, count});
  const bool is_left = call.attr("side").as<Side>() == Side::left;
  const Attrs along = {{"axis", 1}};
  const Value order =
      argsort({concat(is_left ? Values{flat, call[0]} : Values{call[0], flat}, along)}, along);
  const Value is_sorted_one = is_left ? less_equal({count, order}) : less({order, length});
  const Value counts = scatter({order, order, cumulative_sum({is_sorted_one}, along)}, along);
  const Dim start = is_left ? 0 : length;
  return {with_shape(between(counts, 1, start, start + count), queries.shape())};
}

Values batch_matmul(Call call, const Batch& batch) {
  Value a = call[0], b = call[1];
  const bool a_is_vector = item_rank(batch, 0) == 1, b_is_vector = item_rank(batch, 1) == 1;
  // Where the items meet one matrix, they are the rows of a single product.
  if (!batch.is_mapped[1] && b.rank() <= 2) return {matmul({a, b})};
  if (!batch.is_mapped[0] && a.rank() <= 2 && b_is_vector)
    return {matmul({b, a_is_vector ? a : matrix_transpose({a})})};

  Shape added;
  if (a_is_vector) {
    a = with_axes(a, {-2});
    added.push_back(-2);
  }
  if (b_is_vector) {
    b = with_axes(b, {-1});
    added.push_back(-1);
  }
  // Outer products, such as the gradients of a weight by each example, have nothing to sum.
  const Call matrices{a.size(-1) == 1 && b.size(-2) == 1 ? &multiply : &matmul, {a, b}};
  const Value products = broadcasting(matrices, {matrices.inputs, batch.is_mapped, batch.size})[0];
  return {added.empty() ? products : squeeze({products}, {{"axes", added}})};
}

// With weights of their own, the items become groups of channels.
Values batch_convolution(Call call, const Batch& batch) {
  const Value x = batch.mapped(0);
  if (!batch.is_mapped[1]) {
    call.inputs[0] = merged(x, 0);
    return {split(emit(std::move(call))[0], 0, batch.size, x.size(1))};
  }
  if (!batch.size.known() || batch.size == 0) return {};
  call.inputs = {merged(moved(x, 0, 1), 1), merged(call[1], 0)};
  call.attrs.set("groups", call.attr("groups").dim() * batch.size);
  const Value y = emit(std::move(call))[0];
  return {moved(split(y, 1, batch.size, floor_div(y.size(1), batch.size)), 1, 0)};
}

Values batch_norm_of_rows(Call call, const Batch& batch) {
  if (item_rank(batch, 0) < highest_rank(batch)) return {};
  call.attrs.set("axis", call.attr("axis").dim() + 1);
  return unchanged(std::move(call), batch);
}

std::unordered_map<const Op*, BatchingRule> make_rules() {
  std::unordered_map<const Op*, BatchingRule> rules;
  const auto add = [&](BatchingRule rule, std::initializer_list<const Op*> family) {
    for (const Op* op : family) rules[op] = rule;
  };
  add(unchanged, {&copy, &stop_gradient, &recomputed, &assume, &bitcast, &wrap_indices,
                  &quantized_matmul, &inv, &det, &slogdet, &cholesky, &qr, &eigh, &eig, &svd});
  add(broadcasting, {&solve, &solve_triangular, &attention});
  add(broadcasting_all, {&attention_gradient});
  add(with_shared_tolerance, {&pinv, &lstsq});
  add(along_axis, {&slice, &pick, &unfold, &concat, &take_along_axis, &scatter, &slice_scatter,
                   &scan, &linear_recurrence, &sort, &argsort, &argtopk, &argmax, &argmin, &dft,
                   &softmax, &log_softmax});
  add(over_axes, {&sum, &prod, &max, &min, &mean, &variance, &standard_deviation, &any, &all});
  add(to_shape_attribute, {&reshape, &find_op("expect_shape")});
  add(merging, {&max_pool, &max_pool_gradient, &avg_pool});
  add(batch_permute_dims, {&permute_dims});
  add(batch_broadcast_to, {&broadcast_to});
  add(batch_sum_to, {&sum_to});
  add(batch_pad, {&pad});
  add(batch_interleave, {&interleave});
  add(batch_take, {&take});
  add(batch_searchsorted, {&searchsorted});
  add(batch_matmul, {&matmul});
  add(batch_convolution, {&conv, &conv_transpose});
  add(batch_norm_of_rows, {&layer_norm, &rms_norm});
  return rules;
}

}  // namespace
}  // namespace alnico::ops

namespace alnico {

Values apply_batching_rule(const Call& call, const Batch& operands) {
  if (call.op->elementwise) return ops::broadcasting(call, operands);
  static const auto rules = ops::make_rules();
  const auto found = rules.find(call.op);
  return found == rules.end() ? Values() : found->second(call, operands);
}

}  // namespace alnico
