// Sorting, and what builds on it.
#include "backends/cuda/lower/sorting.h"

#include <bit>
#include <cmath>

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

// The positions of the first k elements of each line, in the order of `options`.
Operand first_positions(Lowering& lowering, const Operand& x, int64_t k,
                        const SortOptions& options) {
  const int axis = x.layout.rank() - 1;
  const int64_t length = x.layout.shape[axis], lines = x.layout.size() / length;
  const auto first_of_sorted = [&](const Operand& keys, const SortOptions& how) {
    const Operand all = sort_lines(lowering, keys, how).positions;
    return all.with(all.layout.sliced(axis, 0, k));
  };
  // This size makes the two lines that are sorted about equally long.
  const int64_t size = round_up(std::ceil(std::sqrt(length / k)), Writer::kWarpSize),
                count = ceil_div(length, size);
  if (length <= kTileLength || count < 2 * k) return first_of_sorted(x, options);

  const auto new_lines = [&](DType dtype, int64_t own_length) {
    Shape shape = x.layout.shape;
    shape[axis] = own_length;
    return lowering.temporary(Layout::contiguous(dtype, shape));
  };
  const auto groups = [&](Writer& w) {
    return braced({w.number(length), w.count(count), w.count(size), w.count(k)});
  };
  const int bytes = size_of(x.layout.dtype);
  const DType rank = bytes > 4 ? DType::uint64 : DType::uint32;
  const SortOptions by_rank = {.bits = 8 * bytes};
  const std::string order = ordering(options.descending, options.nan_first);
  const Operand keys = lowering.row_major(x), of_groups = new_lines(rank, count),
                of_candidates = new_lines(rank, k * size), out = new_lines(DType::int64, k);

  Writer first(lowering, "selection.cuh"), second(lowering, "selection.cuh"),
      last(lowering, "selection.cuh");
  lowering.add(first.for_each(
      lines * count * Writer::kWarpSize,
      call("rank_groups", {order}, {first.input(keys), groups(first), first.output(of_groups)})));
  // Back in their own order, so that the first of equal elements still wins.
  const Operand numbers = sort_lines(lowering, first_of_sorted(of_groups, by_rank),
                                     {.needs_positions = false, .bits = 32})
                              .keys;
  lowering.add(second.for_each(of_candidates.layout.size(),
                               call("rank_candidates", {order},
                                    {second.input(keys), second.input(numbers), groups(second),
                                     second.output(of_candidates)})));
  const Operand sorted = sort_lines(lowering, of_candidates, by_rank).positions;
  lowering.add(last.for_each(
      lines * k, call("locate_winners", {},
                      {last.input(sorted), last.input(numbers), groups(last), last.output(out)})));
  return out;
}

Operands lower_argtopk(Lowering& lowering, Site& site) {
  const Operand &x = site.inputs[0], out = lowering.temporary(site.results[0]);
  const int axis = site.attrs["axis"].integer();
  const Shape order = with_innermost(axis, x.layout.rank());
  const bool largest = site.attrs["largest"].flag();
  lowering.add_copy(out.with(out.layout.permuted(order)),
                    first_positions(lowering, x.with(x.layout.permuted(order)),
                                    out.layout.shape[axis], {largest, largest}));
  return {out};
}

template <bool gives_positions>
Operands lower_sort(Lowering& lowering, Site& site) {
  const Operand& x = site.inputs[0];
  const Shape order = with_innermost(site.attrs["axis"].integer(), x.layout.rank());
  const Sorted sorted = sort_lines(lowering, x.with(x.layout.permuted(order)),
                                   {site.attrs["descending"].flag(), false, gives_positions});
  return {(gives_positions ? sorted.positions : sorted.keys)
              .with(Layout::dense(site.results[0].dtype, x.layout.shape, order))};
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
    {ops::argtopk, {.accepts = has_short_enough_lines, .lower = lower_argtopk}},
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
