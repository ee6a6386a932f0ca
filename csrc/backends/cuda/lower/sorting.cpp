// Sorting, and what builds on it.
#include "backends/cuda/lower/sorting.h"

#include <bit>

#include "backends/cuda/writer.h"
#include "ops/detection.h"
#include "ops/sorting.h"

namespace alnico::cuda {
namespace {

// Up to this length, comparing all pairs is quicker than a block for each line.
constexpr int64_t kLongestCountedLine = 64;
// As in kernels/radix_sort.cuh.
constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;
// A thread takes at most so many elements, which is what shared memory allows.
constexpr int kMostItems = 8, kTileLength = kMostItems * Writer::kThreads;

std::string ordering(bool descending, bool nan_first) {
  return cat("Order<", boolean(descending), ", ", boolean(nan_first), ">");
}

// `positions` gets no buffer if they are not needed.
Sorted new_sorted(Lowering& lowering, const Layout& x, std::optional<DType> positions) {
  return {lowering.temporary(Layout::contiguous(x.dtype, x.shape)),
          positions ? lowering.temporary(Layout::contiguous(*positions, x.shape)) : Operand()};
}

std::string output_or_null(Writer& w, const Operand& x) {
  return x.buffer < 0 ? "nullptr" : w.output(x);
}

void add_radix_pass(Lowering& lowering, const Sorted& from, const Sorted& to,
                    const std::string& order, int pass) {
  const int64_t length = from.keys.layout.shape.back(), lines = from.keys.layout.size() / length,
                tiles = ceil_div(length, kTileLength);
  const auto integers = [&](const Shape& shape) {
    return lowering.temporary(Layout::contiguous(DType::int32, shape));
  };
  const Operand counts = integers({lines, kDigits, tiles}),
                earlier = integers({lines, kDigits, tiles}), totals = integers({lines, kDigits});

  Writer count(lowering, "radix_sort.cuh"), sum(lowering, "radix_sort.cuh"),
      move(lowering, "radix_sort.cuh");
  lowering.add(count.launch(lines * tiles, Writer::kThreads,
                            call("count_digits", {order, cat(kMostItems)},
                                 {count.input(from.keys), count.number(length), count.count(tiles),
                                  count.number(pass), count.output(counts)})));
  lowering.add(sum.for_each(
      lines * kDigits * Writer::kWarpSize,
      call("sum_counts", {},
           {sum.input(counts), sum.count(tiles), sum.output(earlier), sum.output(totals)})));
  lowering.add(move.launch(
      lines * tiles, Writer::kThreads,
      call("move_by_digit", {order, cat(kMostItems)},
           {move.input(from.keys),
            from.positions.buffer < 0 ? "nullptr" : move.input(from.positions), move.input(earlier),
            move.input(totals), move.number(length), move.count(tiles), move.number(pass),
            move.output(to.keys), output_or_null(move, to.positions)})));
}

template <bool gives_positions>
Operands lower_sort(Lowering& lowering, Site& site) {
  const Operand& x = site.inputs[0];
  const int axis = site.attrs["axis"].integer();
  const Shape order = with_innermost(axis, x.layout.rank());
  const Attr* largest = site.attrs.find("largest");
  const bool descending = (largest ? *largest : site.attrs["descending"]).flag();
  const Sorted sorted = sort_lines(lowering, {x.layout.permuted(order), x.buffer},
                                   {descending, largest && descending, gives_positions});
  const Operand whole = {Layout::dense(site.results[0].dtype, x.layout.shape, order),
                         (gives_positions ? sorted.positions : sorted.keys).buffer};
  if (!largest) return {whole};
  const Operand out = lowering.temporary(site.results[0]);
  lowering.add_copy(out, {whole.layout.sliced(axis, 0, out.layout.shape[axis]), whole.buffer});
  return {out};
}

Operands lower_searchsorted(Lowering& lowering, Site& site) {
  const Operand sorted = lowering.row_major(site.inputs[0]),
                values = lowering.row_major(site.inputs[1]);
  const Operand out = lowering.temporary(site.results[0]);
  const bool after_equals = site.attrs["side"].as<ops::Side>() == ops::Side::right;
  Writer w(lowering, "sort.cuh");
  const std::string search = call(ordering(false, false) + "::search", {},
                                  {w.input(sorted), "0", w.number(sorted.layout.size()),
                                   w.input(values) + "[i]", boolean(after_equals)});
  lowering.add(w.for_each(out.layout.size(), cat(w.output(out), "[i] = ", search)));
  return {out};
}

Operands lower_suppression(Lowering& lowering, Site& site) {
  const Operand boxes = lowering.row_major(site.inputs[0]),
                classes = lowering.row_major(site.inputs[2]);
  const Sorted sorted = sort_lines(lowering, site.inputs[1], {.descending = true});
  const Operand out = lowering.temporary(site.results[0]);
  const int64_t count = out.layout.shape.back();
  Writer w(lowering, "suppression.cuh");
  const auto setting = [&](const char* name) {
    return w.real(site.attrs[name].real(), boxes.layout.dtype);
  };
  const bool is_centered =
      site.attrs["box_format"].as<ops::BoxFormat>() == ops::BoxFormat::center_and_size;
  lowering.add(w.launch(
      out.layout.size() / count, Writer::kThreads,
      call("suppress", {},
           {w.input(boxes), w.input(classes), w.input(sorted.keys), w.input(sorted.positions),
            w.output(out), w.number(count), w.number(is_centered), setting("score_threshold"),
            setting("iou_threshold")})));
  return {out};
}

bool has_short_enough_lines(const Call& call) {
  return !surely_less(kLongestSortedLine, call[0].size(call.attr("axis").integer()));
}

const Registration sorting_operations = {
    {ops::non_max_suppression, {.lower = lower_suppression}},
    {ops::sort, {.accepts = has_short_enough_lines, .lower = lower_sort<false>}},
    {ops::argsort, {.accepts = has_short_enough_lines, .lower = lower_sort<true>}},
    {ops::argtopk, {.accepts = has_short_enough_lines, .lower = lower_sort<true>}},
    {ops::searchsorted, {.lower = lower_searchsorted}},
};

}  // namespace

Sorted sort_lines(Lowering& lowering, const Operand& given, const SortOptions& options) {
  const Operand x = lowering.row_major(given);
  const int64_t length = x.layout.shape.back();
  const int passes = std::min<int>(size_of(x.layout.dtype), ceil_div(options.bits, kDigitBits));
  const std::string order = ordering(options.descending, options.nan_first);
  const auto positions = [&](DType dtype) {
    return options.needs_positions ? std::optional(dtype) : std::nullopt;
  };
  const Sorted sorted = new_sorted(lowering, x.layout, positions(DType::int64));

  if (length <= kLongestCountedLine) {
    Writer w(lowering, "sort.cuh");
    lowering.add(
        w.for_each(x.layout.size(), call("sort_by_counting", {order},
                                         {w.input(x), w.number(length), w.output(sorted.keys),
                                          output_or_null(w, sorted.positions)})));
  } else if (length <= kTileLength) {
    const int items = std::bit_ceil<uint64_t>(ceil_div(length, Writer::kThreads));
    Writer w(lowering, "radix_sort.cuh");
    lowering.add(w.launch(x.layout.size() / length, Writer::kThreads,
                          call("sort_in_block", {order, cat(items)},
                               {w.input(x), w.number(length), w.number(passes),
                                w.output(sorted.keys), output_or_null(w, sorted.positions)})));
  } else {
    Sorted from = {x, {}};
    for (int pass = 0; pass < passes; ++pass) {
      const Sorted to =
          pass + 1 == passes ? sorted : new_sorted(lowering, x.layout, positions(DType::int32));
      add_radix_pass(lowering, from, to, order, pass);
      from = to;
    }
  }
  return sorted;
}

}  // namespace alnico::cuda
