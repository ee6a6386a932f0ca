// Sorting, and what builds on it.
#include "ops/sorting.h"

#include "backends/cuda/writer.h"
#include "ops/detection.h"

namespace alnico::cuda {
namespace {

constexpr int64_t kFirstRun = 64;

std::string ordering(bool descending, bool nan_first) {
  return cat("Order<", boolean(descending), ", ", boolean(nan_first), ">");
}

// The keys and their first positions, with the sorted axis last.
struct Sorted {
  Operand keys, positions;
};

Sorted sort_lines(Lowering& lowering, const Operand& x, const std::string& order) {
  const int64_t length = x.layout.shape.back();
  Sorted from{lowering.row_major(x), {}};
  // Short runs are ranked by counting, and then neighbouring runs merge by binary search.
  for (int64_t run = 0; run < length; run = run ? 2 * run : kFirstRun) {
    const Sorted to{lowering.temporary(Layout::contiguous(x.layout.dtype, x.layout.shape)),
                    lowering.temporary(Layout::contiguous(DType::int64, x.layout.shape))};
    Writer w(lowering, "sort.cuh");
    const std::string keys = w.input(from.keys), to_keys = w.output(to.keys),
                      to_positions = w.output(to.positions);
    const std::string body =
        run == 0 ? call("sort_runs", {order},
                        {keys, w.number(length), w.number(kFirstRun), to_keys, to_positions})
                 : call("merge_runs", {order},
                        {keys, w.input(from.positions), w.number(length), w.number(run), to_keys,
                         to_positions});
    lowering.add(w.for_each(x.layout.size(), body));
    from = to;
  }
  return from;
}

template <bool gives_positions>
Operands lower_sort(Lowering& lowering, Site& site) {
  const Operand& x = site.inputs[0];
  const int axis = site.attrs["axis"].integer();
  const Shape order = with_innermost(axis, x.layout.rank());
  const Attr* largest = site.attrs.find("largest");
  const bool descending = (largest ? *largest : site.attrs["descending"]).flag();
  const Sorted sorted = sort_lines(lowering, {x.layout.permuted(order), x.buffer},
                                   ordering(descending, largest && descending));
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
  const Sorted sorted = sort_lines(lowering, site.inputs[1], ordering(true, false));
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

const Registration sorting_operations = {
    {ops::non_max_suppression, {.lower = lower_suppression}},
    {ops::sort, {.lower = lower_sort<false>}},
    {ops::argsort, {.lower = lower_sort<true>}},
    {ops::argtopk, {.lower = lower_sort<true>}},
    {ops::searchsorted, {.lower = lower_searchsorted}},
};

}  // namespace
}  // namespace alnico::cuda
