// Attention that never stores its scores. Lengths and positions are arguments, so a new one costs
// no compilation.
#include "ops/attention.h"

#include <bit>

#include "backends/cuda/lower/cudnn_attention.h"
#include "backends/cuda/writer.h"
#include "ops/decoding.h"

namespace alnico::cuda {
namespace {

// As in kernels/attention.cuh, attention_gradient.cuh and split_attention.cuh.
constexpr int kThreads = 128, kQueriesPerTile = 64, kFeaturesPerLane = 8, kFewestKeys = 32,
              kPartialFields = 2, kSoftmaxFields = 2, kTermFields = 4;
// Of a head, and of the gradients that one kernel sums in its registers.
constexpr int64_t kMostFeatures = Writer::kWarpSize * kFeaturesPerLane;
// With fewer tokens than this, the tensor cores' tiles would be nearly empty.
constexpr int64_t kFewestTensorCoreTokens = 5;
// Fewer keys than this do not repay the second kernel of a split.
constexpr int64_t kFewestSplitKeys = 512;
// The keys are split until there are this many blocks, and a block takes at most so many heads.
constexpr int64_t kEnoughBlocks = 512, kMostHeadsPerBlock = 2;
// More blocks hide the memory's latency better, if each still has enough keys to repay its merging.
constexpr int64_t kMostBlocks = 4096, kKeysOfLongSplit = 512;
// Positions are clamped to this. It is beyond any cache that kernels take.
constexpr int64_t kFarPosition = 1 << 27;

bool is_multiple_up_to(const Dim& size, int64_t step, int64_t most) {
  return size.known() && size.value() > 0 && size.value() % step == 0 && size.value() <= most;
}

bool suits_tensor_cores(DType dtype, const Dim& depth, const Dim& width) {
  const int64_t most = is_half(dtype) ? kMostFeatures : kMostFeatures / 2;
  return dtype != DType::float64 && is_multiple_up_to(depth, kFeaturesPerLane, most) &&
         is_multiple_up_to(width, kFeaturesPerLane, most);
}

// With rows of adjacent elements that start at aligned addresses.
Operand with_aligned_rows(Lowering& lowering, const Operand& x) {
  const Layout& layout = x.layout;
  bool fits = layout.strides.back() == 1 && layout.offset % kFeaturesPerLane == 0;
  for (int axis = 0; axis + 1 < layout.rank(); ++axis)
    fits &= layout.shape[axis] == 1 || layout.strides[axis] % kFeaturesPerLane == 0;
  return fits ? x : lowering.row_major(x);
}

Operand rows_like(Lowering& lowering, const Operand& model, const Shape& shape) {
  return lowering.temporary(
      Layout::dense(model.layout.dtype, shape, order_with_rows(model.layout, shape.size())));
}

// Views of the shape (heads..., rows, columns), with the same axes of heads.
struct Heads {
  Operand q, k, v, out;

  Heads(Lowering& lowering, const Operands& inputs, const Shape& result)
      : q(with_aligned_rows(lowering, inputs[0])),
        k(with_aligned_rows(lowering, inputs[1])),
        v(with_aligned_rows(lowering, inputs[2])),
        out(rows_like(lowering, q, result)) {}

  int row_axis() const { return out.layout.rank() - 2; }
  int64_t queries() const { return out.layout.shape[row_axis()]; }
  int64_t keys() const { return k.layout.shape[k.layout.rank() - 2]; }
  int64_t depth() const { return q.layout.shape.back(); }
  int64_t width() const { return out.layout.shape.back(); }

  Operand broadcast(const Operand& x, int64_t rows, int64_t columns) const {
    Shape whole = out.layout.shape.slice(0, row_axis());
    whole.append({rows, columns});
    return x.with(x.layout.broadcast_to(whole));
  }
  void broadcast_operands() {
    q = broadcast(q, queries(), depth());
    k = broadcast(k, keys(), depth());
    v = broadcast(v, keys(), width());
  }
};

// The arguments with which the kernels learn of a mask. They find a head's offset in it at at[4].
struct Masking {
  Shape strides;
  std::string masked, is_kept = "true";

  explicit Masking(Shape of_operand) : strides(std::move(of_operand)) {}
  // `inputs` are those of `attention`.
  Masking(Writer& w, const Heads& x, const Operands& inputs, const Attrs& attrs)
      : strides(x.out.layout.rank(), 0) {
    if (inputs.size() <= 3) return;
    const Operand mask = x.broadcast(inputs[3], x.queries(), x.keys());
    strides = mask.layout.strides;
    const int64_t row_stride = strides[x.row_axis()];
    const std::string pointer = w.input(mask),
                      row = row_stride ? " + query * " + w.number(row_stride) : "";
    // With a step that the compiler knows, a lane's loads share one address.
    const std::string step = strides.back() == 1 ? "1" : w.number(strides.back());
    const std::string element = cat("(", pointer, " + (at[4]", row, "))[key * ", step, "]");
    if (mask.layout.dtype == DType::bool_) {
      masked = cat(element, " ? score : ", w.real(attrs["fill"].real()));
      is_kept = element;
    } else {
      masked = cat("score + wide(", element, ")");
    }
  }

  std::string mask_function() const {
    if (masked.empty()) return "nullptr";
    return cat("[&](float score, auto at, Index query, Index key) { return ", masked, "; }");
  }
  std::string keep_function() const {
    return cat("[&](auto at, Index query, Index key) { return ", is_kept, "; }");
  }
};

std::string reach_of(Writer& w, const Heads& x, const Attrs& attrs) {
  return attrs["causal"].flag() ? cat("Causal{0, ", w.number(x.queries()), "}")
                                : cat("Unrestricted{", w.number(x.keys()), "}");
}

// `reach` is an expression, as in kernels/attention.cuh, which may read at[4] too.
void add_tensor_core_attention(Lowering& lowering, Writer& w, const Heads& x,
                               const Masking& masking, const Attrs& attrs,
                               std::string_view zero_rows, const std::string& reach,
                               const Operand* statistics) {
  const int axis = x.row_axis();
  const Walk heads(x.out.layout.shape, axis_range(0, axis),
                   {x.q.layout.strides, x.k.layout.strides, x.v.layout.strides,
                    x.out.layout.strides, masking.strides});
  const std::string body =
      call("attention", {cat(x.depth()), cat(x.width()), cat("ZeroRows::", zero_rows)},
           {w.input(x.q, axis), w.input(x.k, axis), w.input(x.v, axis), w.output(x.out, axis),
            statistics ? w.output(*statistics) : "nullptr", w.number(x.queries()),
            w.number(x.keys()), w.real(attrs["scale"].real()), w.locator(heads),
            cat("[&](auto at) { return ", reach, "; }"), masking.mask_function()});
  lowering.add(w.launch(heads.size() * ceil_div(x.queries(), kQueriesPerTile), kThreads, body,
                        2.0 * heads.size() * x.queries() * x.keys() * (x.depth() + x.width())));
}

// So many floats for each query of each head.
Operand floats_per_query(Lowering& lowering, const Heads& x, int64_t count) {
  return lowering.temporary(
      Layout::contiguous(DType::float32, {x.out.layout.size() / x.width(), count}));
}

Lowering::Attention add_attention(Lowering& lowering, const Heads& x, const Operands& inputs,
                                  const Attrs& attrs) {
  const Operand statistics = floats_per_query(lowering, x, kSoftmaxFields);
  Writer w(lowering, "attention.cuh");
  const Masking masking(w, x, inputs, attrs);
  add_tensor_core_attention(lowering, w, x, masking, attrs, attrs["zero_rows"].enumeration().name,
                            reach_of(w, x, attrs), &statistics);
  return lowering.attentions.emplace_back(Lowering::Attention{inputs, &attrs, x.out, statistics});
}

Operands lower_attention_gradient(Lowering& lowering, Site& site) {
  const Operands inputs(site.inputs.begin(), site.inputs.end() - 1);
  const Operand g = with_aligned_rows(lowering, site.inputs.back());
  Heads x(lowering, inputs, g.layout.shape);
  const Operand of_q = rows_like(lowering, x.q, site.results[0].shape),
                of_k = rows_like(lowering, x.k, site.results[1].shape),
                of_v = rows_like(lowering, x.v, site.results[2].shape);
  if (x.queries() == 0 || x.keys() == 0) {
    for (const Operand& out : {of_q, of_k, of_v})
      lowering.add_copy(out, lowering.zeros(out.layout.dtype, out.layout.shape));
    return {of_q, of_k, of_v};
  }
  x.broadcast_operands();

  // The forward pass runs again only if this graph has not run it.
  const auto earlier = std::ranges::find_if(lowering.attentions, [&](const auto& other) {
    return other.inputs == inputs && *other.attrs == site.attrs;
  });
  const Lowering::Attention forward = earlier != lowering.attentions.end()
                                          ? *earlier
                                          : add_attention(lowering, x, inputs, site.attrs);
  const Operand terms = floats_per_query(lowering, x, kTermFields);

  // Adds one of the kernels. `operands(writer)` gives its arguments between the cotangent and
  // the lengths.
  const int axis = x.row_axis();
  const auto add_kernel = [&](std::string_view function, const std::string& parameters,
                              int64_t rows, FunctionRef<std::string(Writer&)> operands) {
    Writer w(lowering, "attention_gradient.cuh");
    const Masking masking(w, x, inputs, site.attrs);
    const Walk heads(g.layout.shape, axis_range(0, axis),
                     {x.q.layout.strides, x.k.layout.strides, x.v.layout.strides, g.layout.strides,
                      masking.strides, forward.result.layout.strides, of_q.layout.strides,
                      of_k.layout.strides, of_v.layout.strides});
    const std::string body =
        call(function, {parameters},
             {w.input(x.q, axis), w.input(x.k, axis), w.input(x.v, axis), w.input(g, axis),
              operands(w), w.number(x.queries()), w.number(x.keys()),
              w.real(site.attrs["scale"].real()), w.locator(heads), reach_of(w, x, site.attrs),
              masking.mask_function(), masking.keep_function()});
    lowering.add(w.launch(heads.size() * ceil_div(rows, kQueriesPerTile), kThreads, body,
                          2.0 * heads.size() * x.queries() * x.keys() * (x.depth() + x.width())));
  };
  const std::string sizes = cat(x.depth(), ", ", x.width());
  add_kernel("gradient_of_queries", sizes, x.queries(), [&](Writer& w) {
    return join(Texts{w.input(forward.result, axis), w.input(forward.statistics),
                      w.output(of_q, axis), w.output(terms)});
  });
  const auto add_for_keys = [&](bool gives_keys, bool gives_values) {
    add_kernel("gradient_of_keys", join(Texts{sizes, boolean(gives_keys), boolean(gives_values)}),
               x.keys(), [&](Writer& w) {
                 return join(Texts{w.input(terms), gives_keys ? w.output(of_k, axis) : "{}",
                                   gives_values ? w.output(of_v, axis) : "{}"});
               });
  };
  const bool fits_both = x.depth() + x.width() <= kMostFeatures;
  add_for_keys(true, fits_both);
  if (!fits_both) add_for_keys(false, true);
  return {of_q, of_k, of_v};
}

// `starts` is broadcast to the shape of the result.
void add_split_attention(Lowering& lowering, Heads x, Operand starts, int64_t window,
                         double scale) {
  // A task is a token and a few heads that share their keys.
  const int axis = x.row_axis();
  int64_t heads = kMostHeadsPerBlock;
  while (x.out.layout.shape[axis - 1] % heads != 0) --heads;
  for (Operand* operand : {&x.q, &x.k, &x.v, &x.out, &starts})
    split_axis(*operand, axis - 1, heads);
  const int head_axis = axis, token_axis = axis + 1;
  const Shape& shape = x.out.layout.shape;
  Shape order = axis_range(0, head_axis), token(shape.size(), 0);
  order.push_back(token_axis);
  token[token_axis] = 1;
  const auto for_all_tokens = [&](const Operand& cache) {
    Shape strides = cache.layout.strides;
    strides[token_axis] = 0;
    return strides;
  };
  const Walk tasks(
      shape, order,
      {x.q.layout.strides, for_all_tokens(x.k), for_all_tokens(x.v), starts.layout.strides, token});
  order.push_back(head_axis);
  const Walk rows(shape, order, {x.out.layout.strides, starts.layout.strides, token});

  const int64_t most_keys = std::max<int64_t>(std::min(x.keys(), window), 1);
  const int64_t splits =
      std::max(std::min(ceil_div(kEnoughBlocks, tasks.size()), ceil_div(most_keys, kFewestKeys)),
               std::min(kMostBlocks / tasks.size(), most_keys / kKeysOfLongSplit));
  const int lanes = std::bit_ceil<uint64_t>(std::max(x.depth(), x.width()) / kFeaturesPerLane);
  const Operand partials = lowering.temporary(
      Layout::contiguous(DType::float32, {rows.size(), splits, x.width() + kPartialFields}));

  Writer w(lowering, "split_attention.cuh");
  lowering.add(
      w.launch(tasks.size() * splits, kThreads,
               call("attend_split", {cat(heads), cat(lanes)},
                    {w.input(x.q, head_axis), w.input(x.k, token_axis), w.input(x.v, token_axis),
                     w.input(starts), w.number(x.depth()), w.number(x.width()), w.number(x.keys()),
                     w.number(window), w.number(kFarPosition), w.real(scale), w.count(splits),
                     w.output(partials), w.locator(tasks)})));
  Writer merge(lowering, "split_attention.cuh");
  lowering.add(
      merge.launch(rows.size() * ceil_div(x.width(), Writer::kWarpSize), Writer::kThreads,
                   call("merge_splits", {},
                        {merge.input(partials), merge.input(starts), merge.number(x.width()),
                         merge.number(x.keys()), merge.number(window), merge.number(kFarPosition),
                         merge.count(splits), merge.output(x.out), merge.locator(rows)})));
}

// For attention that keeps no statistics and has no mask.
void offer_cudnn(Writer& w, const Heads& x, const Attrs& attrs) {
  const int axis = x.row_axis();
  std::vector<Layout> layouts;
  for (const Operand* operand : {&x.q, &x.k, &x.v, &x.out}) {
    Layout layout = operand->layout;
    for (int64_t span = layout.size(); layout.rank() < 4; layout.strides.insert(0, span))
      layout.shape.insert(0, 1);
    if (layout.without_repeats().size() < layout.size()) return;
    layouts.push_back(layout);
  }
  if (axis <= 2 && is_half(x.q.layout.dtype))
    w.set_rivals(cudnn_attention(layouts[0], layouts[1], layouts[2], layouts[3],
                                 attrs["scale"].real(), attrs["causal"].flag()));
}

Operands lower_attention(Lowering& lowering, Site& site) {
  Heads x(lowering, site.inputs, site.results[0].shape);
  x.broadcast_operands();
  if (lowering.differentiates_attention)
    return {add_attention(lowering, x, site.inputs, site.attrs).result};

  const Operand result = x.out;
  const Attr& zero_rows = site.attrs["zero_rows"];
  const bool is_plain = site.inputs.size() == 3 && zero_rows.as<ZeroRows>() != ZeroRows::nan;
  const bool splits = is_plain && !site.attrs["causal"].flag() &&
                      x.queries() < kFewestTensorCoreTokens && x.keys() >= kFewestSplitKeys &&
                      x.keys() <= kFarPosition;
  if (!splits) {
    Writer w(lowering, "attention.cuh");
    if (is_plain) offer_cudnn(w, x, site.attrs);
    const Masking masking(w, x, site.inputs, site.attrs);
    add_tensor_core_attention(lowering, w, x, masking, site.attrs, zero_rows.enumeration().name,
                              reach_of(w, x, site.attrs), nullptr);
    return {result};
  }

  // It is attention over a cache, from a position beyond all the keys, with a group for each head.
  const int axis = x.row_axis();
  for (Operand* operand : {&x.q, &x.k, &x.v, &x.out}) {
    operand->layout.shape.insert(axis, 1);
    operand->layout.strides.insert(axis, 0);
  }
  const Operand start = lowering.temporary(Layout::contiguous(DType::int64, {}));
  Loop fill({});
  const int far = fill.compute(DType::int64, cat(kFarPosition), {});
  lowering.add(map_step(std::move(fill), far, start));
  add_split_attention(lowering, x, start.with(start.layout.broadcast_to(x.out.layout.shape)),
                      2 * kFarPosition, site.attrs["scale"].real());
  return {result};
}

Operands lower_cached_attention(Lowering& lowering, Site& site) {
  Heads x(lowering, site.inputs, site.results[0].shape);
  const Operand result = x.out;
  // The heads of a group become an axis, along which the cache and the starts repeat.
  const int group_axis = x.row_axis() - 1;
  const int64_t heads = x.q.layout.shape[group_axis] / x.k.layout.shape[group_axis];
  for (Operand* operand : {&x.q, &x.out}) split_axis(*operand, group_axis, heads);
  for (Operand* operand : {&x.k, &x.v}) split_axis(*operand, group_axis, 1);
  x.broadcast_operands();
  Operand starts = site.inputs[3];
  starts.layout.shape = x.out.layout.shape;
  starts.layout.strides.resize(x.out.layout.rank(), 0);

  const Attr& given = site.attrs["window"];
  const int64_t window = std::min(given.is_none() ? INT64_MAX : given.integer(), 2 * kFarPosition);
  if (x.queries() < kFewestTensorCoreTokens || x.k.layout.dtype != x.q.layout.dtype ||
      !suits_tensor_cores(x.q.layout.dtype, x.depth(), x.width())) {
    add_split_attention(lowering, x, starts, window, site.attrs["scale"].real());
    return {result};
  }
  Writer w(lowering, "attention.cuh");
  const std::string reach =
      cat("causal_from(",
          join(Texts{w.input(starts) + "[at[4]]", w.number(window), w.number(kFarPosition)}), ")");
  add_tensor_core_attention(lowering, w, x, Masking(starts.layout.strides), site.attrs, "masked",
                            reach, nullptr);
  return {result};
}

bool accepts_attention(const Call& call) {
  return suits_tensor_cores(call[0].dtype(), call[0].size(-1), call[2].size(-1));
}

// Wider rows of float32 would not fit in registers.
bool accepts_attention_gradient(const Call& call) {
  return accepts_attention(call) &&
         (is_half(call[0].dtype()) || (call[0].size(-1) + call[2].size(-1)).value() <= 128);
}

bool accepts_cached_attention(const Call& call) {
  return call[0].dtype() != DType::float64 && call[1].dtype() != DType::float64 &&
         is_multiple_up_to(call[0].size(-1), kFeaturesPerLane, kMostFeatures) &&
         is_multiple_up_to(call[2].size(-1), kFeaturesPerLane, kMostFeatures) &&
         !surely_less(kFarPosition, call[0].size(-2) + call[1].size(-2));
}

const Registration attention_operations = {
    {ops::attention, {.accepts = accepts_attention, .lower = lower_attention}},
    {ops::attention_gradient,
     {.accepts = accepts_attention_gradient, .lower = lower_attention_gradient}},
    {ops::cached_attention, {.accepts = accepts_cached_attention, .lower = lower_cached_attention}},
};

}  // namespace
}  // namespace alnico::cuda
