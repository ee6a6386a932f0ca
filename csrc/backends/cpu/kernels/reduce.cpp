#include "backends/cpu/kernels/reduce.h"

#include <cstring>

#include "core/arrangement.h"
#include "core/element.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// Terms are reduced in chunks, and then the chunks' results in the same way. That shares one long
// axis among threads and keeps sums accurate.
constexpr int64_t kRowsPerChunk = 128;
// The terms that are combined at once. It does not depend on the formula, so a fused reduction
// gives the bits that an unfused one does.
constexpr int64_t kSpanBytes = 8 << 10;
constexpr int64_t kColumnsPerTask = 4096;
constexpr int64_t kShortRow =
    8;  // Up to this length, combining whole tiles beats folding each row.

// The terms in the order that `sources` walks them, as (outer, length, inner).
struct Terms {
  const Formula& formula;
  const Sources& sources;
  int64_t outer, length, inner;

  int64_t span() const { return kSpanBytes / size_of(formula.dtype()); }
  // Narrow rows are stacked, and accumulated side by side.
  int64_t stack() const { return std::max<int64_t>(span() / 4 / inner, 1); }
  int64_t chunk_length() const { return inner == 1 ? span() : kRowsPerChunk * stack(); }
};

// For inner == 1: each span of a long row is a chunk, and short rows share a span.
void reduce_rows(const Reducer& reducer, const Terms& terms, int64_t chunks, std::byte* out) {
  const int size = size_of(terms.formula.dtype());
  const int64_t span = terms.span(), chunk_length = std::min(span, terms.length);
  parallel_for(terms.outer * chunks, chunk_length, [&](int64_t first, int64_t last) {
    Evaluator evaluator(terms.formula, terms.sources);
    alignas(kAlignment) std::byte scratch[kSpanBytes];
    const int64_t rows_per_span = span / chunk_length;
    for (int64_t i = first, row = first / chunks, chunk = first % chunks; i < last;
         i += rows_per_span) {
      const int64_t rows = std::min(rows_per_span, last - i),
                    length = std::min(span, terms.length - chunk * span);
      reducer.rows(
          out + i * size,
          evaluator.evaluate_span(row * terms.length + chunk * span, rows * length, scratch), rows,
          length);
      if (++chunk == chunks) {
        chunk = 0;
        row += rows;
      }
    }
  });
}

void reduce_columns(const Reducer& reducer, const Terms& terms, int64_t chunks, std::byte* out) {
  const int size = size_of(terms.formula.dtype());
  const int64_t span = terms.span(), strips = ceil_div(terms.inner, kColumnsPerTask);
  const int64_t height = std::min(terms.length, terms.chunk_length()), stack = terms.stack();
  const auto combine = [&](std::byte* partial, const void* values, int64_t count, bool is_first) {
    if (is_first) return void(std::memcpy(partial, values, count * size));
    reducer.combine(partial, std::array<const void*, 2>{partial, values}.data(), count);
  };
  parallel_for(
      terms.outer * chunks * strips, height * std::min(terms.inner, kColumnsPerTask),
      [&](int64_t first, int64_t last) {
        Evaluator evaluator(terms.formula, terms.sources);
        alignas(kAlignment) std::byte stacked[kSpanBytes], scratch[kSpanBytes];
        for (int64_t task = first; task < last; ++task) {
          const int64_t result = task / strips, left = task % strips * kColumnsPerTask,
                        top = result % chunks * height;
          const int64_t width = std::min(kColumnsPerTask, terms.inner - left),
                        rows = std::min(height, terms.length - top);
          const int64_t start = (result / chunks * terms.length + top) * terms.inner + left;
          std::byte* const target = out + (result * terms.inner + left) * size;
          std::byte* const partials = stack > 1 ? stacked : target;
          for (int64_t row = 0; row < rows; row += stack) {
            const int64_t end = std::min(stack, rows - row) * width;
            for (int64_t i = 0; i < end; i += span) {
              const int64_t count = std::min(span, end - i);
              combine(partials + i * size,
                      evaluator.evaluate_span(start + row * terms.inner + i, count, scratch), count,
                      row == 0);
            }
          }
          if (stack == 1) continue;
          for (int64_t high = std::min(stack, rows); high > 1; high -= high / 2)
            combine(stacked, stacked + (high - high / 2) * width * size, high / 2 * width, false);
          combine(target, stacked, width, true);
        }
      });
}

void reduce_terms(const Reducer& reducer, const Terms& terms, std::byte* out) {
  const auto pass = terms.inner == 1 ? reduce_rows : reduce_columns;
  const int64_t chunks = ceil_div(terms.length, terms.chunk_length());
  if (chunks == 1) return pass(reducer, terms, chunks, out);

  const Layout layout =
      Layout::contiguous(terms.formula.dtype(), {terms.outer * chunks * terms.inner});
  const Buffer buffer(layout.bytes());
  pass(reducer, terms, chunks, buffer.data());
  const View partials(layout, buffer.data());
  Formula identity;
  identity.add_input(layout.dtype);
  reduce_terms(
      reducer,
      {identity, Sources({&partials, 1}, layout.shape, {0}), terms.outer, chunks, terms.inner},
      out);
}

}  // namespace

void reduce(const Reducer& reducer, const Formula& formula, std::span<const View> inputs,
            const Shape& shape, const Shape& axes, const View& out) {
  const int64_t length = element_count(select(shape, axes));
  if (length == 0) {
    return visit_dtype(out.dtype, [&]<class T>() {
      std::fill_n(out.data<T>(), out.size(), convert<T>(reducer.identity));
    });
  }

  // The kept axes go in the output's order, and the reduced ones in the input's.
  Shape kept_axes, kept, reduced, within;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (out.rank() == shape.size() || !axes.contains(axis)) kept_axes.push_back(axis);
  }
  for (int64_t axis : select(kept_axes, out.memory_order())) {
    if (!axes.contains(axis)) kept.push_back(axis);
  }
  for (int64_t axis : leading_order(inputs, shape)) {
    if (axes.contains(axis)) reduced.push_back(axis);
    if (axes.contains(axis) && shape[axis] > 1) within.clear();
    if (!axes.contains(axis)) within.push_back(axis);
  }
  // Kept axes that lie within all the reduced ones are walked innermost too.
  int split = kept.size();
  while (split > 0 && (within.contains(kept[split - 1]) || shape[kept[split - 1]] == 1)) --split;
  if (length <= kShortRow) split = 0;
  const int64_t inner = element_count(select(shape, kept.slice(split, kept.size())));
  Shape order = kept.slice(0, split);
  order.append(reduced);
  order.append(kept.slice(split, kept.size()));
  reduce_terms(reducer, {formula, Sources(inputs, shape, order), out.size() / inner, length, inner},
               out.data());
}

}  // namespace alnico::cpu
