// Kernels that read and write elements by index.
#include "ops/indexing.h"

#include "backends/cpu/bind/indices.h"
#include "backends/cpu/bind/tiles.h"
#include "core/threads.h"
#include "ops/shape.h"

namespace alnico::cpu {
namespace {

int64_t wrapped(int64_t index, int64_t length) { return index < 0 ? index + length : index; }

// Kernels check first, so that a failed write in place changes nothing.
void check_indices(const View& indices, int64_t length) {
  const Layout distinct = indices.without_repeats();
  const StridedLoop<1> loop(distinct.shape, {&distinct.strides});
  const int64_t* data = indices.data<int64_t>();
  loop.for_each_run(0, loop.size(), [&](const auto& at, int64_t count) {
    if (loop.inner().strides[0] == 1) {  // The extremes are quicker to find than a bad one.
      int64_t low, high;
      simd().typed->min(DType::int64)(&low, data + at[0], 1, count);
      simd().typed->max(DType::int64)(&high, data + at[0], 1, count);
      if (low >= -length && high < length) return;
    }
    for (int64_t i = 0; i < count; ++i)
      checked_index(data[at[0] + i * loop.inner().strides[0]], length);
  });
}

// A run of positions, each of which pairs an element of `listed` with the element of `indexed`
// that its index names. Strides count elements.
struct Run {
  std::byte *indexed, *listed;
  const int64_t* indices;
  int64_t indexed_stride, listed_stride, index_stride;
  int64_t axis_stride, axis_length, count;
};
using RunFunction = void (*)(const Run&);

struct Read {
  void operator()(const auto& indexed, auto& listed) const { listed = indexed; }
};

// Calls `F()(indexed element, listed element)` along a run.
template <class T, class F>
void pair_up(const Run& given) {
  const Run run = given;  // A copy cannot alias the elements.
  T *indexed = reinterpret_cast<T*>(run.indexed), *listed = reinterpret_cast<T*>(run.listed);
  const auto offset = [&](int64_t i) {
    return wrapped(run.indices[i * run.index_stride], run.axis_length) * run.axis_stride;
  };
  if (run.index_stride == 0 && run.indexed_stride == 1 && run.listed_stride == 1) {
    indexed += offset(0);
    if constexpr (std::is_same_v<F, Read>) return void(std::copy_n(indexed, run.count, listed));
    for (int64_t i = 0; i < run.count; ++i) F()(indexed[i], listed[i]);
    return;
  }
  for (int64_t i = 0; i < run.count; ++i)
    F()(indexed[offset(i) + i * run.indexed_stride], listed[i * run.listed_stride]);
}

struct Write {
  void operator()(auto& indexed, const auto& listed) const { indexed = listed; }
};
template <class F>
struct Combine {
  void operator()(auto& indexed, const auto& listed) const { indexed = F()(indexed, listed); }
};

template <class F>
RunFunction find_move(DType dtype) {
  return visit_dtype(
      dtype, []<class T>() -> RunFunction { return pair_up<std::array<std::byte, sizeof(T)>, F>; });
}

template <Kinds kinds, class F>
RunFunction find_combination(DType dtype, F) {
  return visit_dtype(dtype, []<class T>() -> RunFunction {
    if constexpr (is_kind(dtype_of<T>(), kinds) && !Half<T>) return pair_up<T, Combine<F>>;
    return nullptr;
  });
}

RunFunction find_scatter(DType dtype, ops::Reduce reduce) {
  if (reduce == ops::Reduce::sum) return find_combination<kAnyKind>(dtype, scalar::add);
  if (reduce == ops::Reduce::prod) return find_combination<kAnyKind>(dtype, scalar::multiply);
  if (reduce == ops::Reduce::min) return find_combination<kOrdered>(dtype, scalar::minimum);
  if (reduce == ops::Reduce::max) return find_combination<kOrdered>(dtype, scalar::maximum);
  return find_move<Write>(dtype);
}

// Visits the positions of `indices` in row-major order. Threads share them in blocks of `block`.
void for_each_index(RunFunction function, const View& indexed, int axis, const View& indices,
                    const View& listed, int64_t block) {
  Shape strides = indexed.strides;
  strides[axis] = 0;
  const StridedLoop<3> loop(indices.shape, {&strides, &listed.strides, &indices.strides});
  if (loop.size() == 0) return;
  const int size = size_of(indexed.dtype);
  parallel_for(loop.size() / block, 2 * block, [&](int64_t first, int64_t last) {
    loop.for_each_run(first * block, last * block, [&](const auto& at, int64_t count) {
      function({indexed.data() + at[0] * size, listed.data() + at[1] * size,
                indices.data<int64_t>() + at[2], loop.inner().strides[0], loop.inner().strides[1],
                loop.inner().strides[2], indexed.strides[axis], indexed.shape[axis], count});
    });
  });
}

void take_along_axis(const Launch& launch) {
  const View &x = launch.inputs[0], &indices = launch.inputs[1];
  const int axis = launch.attrs["axis"].integer();
  check_indices(indices, x.shape[axis]);
  for_each_index(find_move<Read>(x.dtype), x, axis, indices, launch.outputs[0], 1);
}

// This is `take_along_axis` with the indices repeated along the other axes.
void take(const Launch& launch) {
  const View &x = launch.inputs[0], &out = launch.outputs[0];
  const Readable indices = Readable::contiguous(launch.inputs[1]);
  const int axis = launch.attrs["axis"].integer();
  check_indices(indices, x.shape[axis]);
  Layout repeated{DType::int64, x.shape, Shape(x.rank(), 0), indices.offset};
  repeated.shape[axis] = indices.size();
  repeated.strides[axis] = 1;
  for_each_index(find_move<Read>(x.dtype), x, axis, indices.with(repeated),
                 out.with(*out.reshaped(repeated.shape)), 1);
}

void scatter(const Launch& launch) {
  const View &x = launch.inputs[0], &indices = launch.inputs[1], &out = launch.outputs[0];
  const int axis = launch.attrs["axis"].integer();
  check_indices(indices, x.shape[axis]);
  if (out.data() != x.data()) copy(out, x);
  // Only positions that differ before the axis surely have different targets.
  const int64_t block = element_count(indices.shape.slice(axis, indices.rank()));
  for_each_index(find_scatter(x.dtype, launch.attrs["reduce"].as<ops::Reduce>()), out, axis,
                 indices, launch.inputs[2], block);
}

void restore_scatter(const Launch& launch) {
  const View &out = launch.outputs[0], &saved = launch.inputs[2];
  for_each_index(find_move<Write>(out.dtype), out, launch.attrs["axis"].integer(), launch.inputs[1],
                 saved, saved.size());
}

void save_slice(const Launch& launch) {
  const View &x = launch.inputs[0], &saved = launch.outputs[0];
  copy(saved, x.with(*ops::slice.view(x, launch.attrs, saved.shape)));
}

void slice_scatter(const Launch& launch) {
  const View &x = launch.inputs[0], &out = launch.outputs[0];
  if (out.data() != x.data()) copy(out, x);
  copy(out.with(*ops::slice.view(out, launch.attrs, launch.inputs[1].shape)), launch.inputs[1]);
}

void wrap_indices(const Launch& launch) {
  const View& out = launch.outputs[0];
  const int64_t length = launch.attrs["size"].integer();
  check_indices(launch.inputs[0], length);
  copy(out, launch.inputs[0]);
  for (int64_t& index : std::span(out.data<int64_t>(), out.size())) index = wrapped(index, length);
}

Tensors argwhere(Views inputs, const Attrs&) {
  const Readable mask = Readable::contiguous(inputs[0]);
  const std::span<const uint8_t> flags(mask.data<uint8_t>(), mask.size());
  const int rank = mask.rank();
  int64_t count = 0;
  for (uint8_t flag : flags) count += flag != 0;
  const Tensor result = Tensor::empty(DType::int64, {count, rank});
  if (rank == 0) return {result};

  // Each position is written, and kept only if its flag is set: a branch would be mispredicted.
  int64_t* const out = result.data<int64_t>();
  Shape position(rank, 0);
  const int64_t width = mask.shape.back();
  const uint8_t* row = flags.data();
  for (int64_t found = 0; found < count; row += width) {
    const int64_t first = found;
    for (int64_t i = 0; i < width && found < count; ++i) {
      out[found * rank + rank - 1] = i;
      found += row[i] != 0;
    }
    for (int axis = 0; axis < rank - 1; ++axis) {
      for (int64_t i = first; i < found; ++i) out[i * rank + axis] = position[axis];
    }
    for (int axis = rank - 2; axis >= 0 && ++position[axis] == mask.shape[axis]; --axis)
      position[axis] = 0;
  }
  return {result};
}

Tensors repeat_positions(Views inputs, const Attrs&) {
  const Readable readable = Readable::contiguous(inputs[0]);
  const std::span<const int64_t> counts(readable.data<int64_t>(), readable.size());
  int64_t total = 0;
  for (int64_t count : counts) {
    if (count < 0) fail(ErrorKind::value, "counts must not be negative, got ", count);
    total = checked_add(total, count);
  }
  const Tensor result = Tensor::empty(DType::int64, {total});
  int64_t* next = result.data<int64_t>();
  for (size_t i = 0; i < counts.size(); ++i) next = std::fill_n(next, counts[i], i);
  return {result};
}

bool can_scatter(const Call& call) {
  return find_scatter(call[0].dtype(), call.attr("reduce").as<ops::Reduce>()) != nullptr;
}

const Registration indexing_operations = {
    {ops::take, {.run = take}},
    {ops::take_along_axis, {.run = take_along_axis}},
    {ops::scatter,
     {.accepts = can_scatter, .run = scatter, .save = take_along_axis, .restore = restore_scatter}},
    {ops::slice_scatter, {.run = slice_scatter, .save = save_slice, .restore = slice_scatter}},
    {ops::wrap_indices, {.run = wrap_indices}},
    {ops::argwhere, {.run_dynamic = argwhere}},
    {ops::repeat_positions, {.run_dynamic = repeat_positions}},
};

}  // namespace
}  // namespace alnico::cpu
