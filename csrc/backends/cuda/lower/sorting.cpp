// Sorting, and what builds on it. In each pass of a sort, every element finds its own place.
#include "ops/sorting.h"

#include "backends/cuda/writer.h"
#include "ops/detection.h"

namespace alnico::cuda {
namespace {

constexpr int64_t kFirstRun = 64;

// `precedes(a, b)` is a strict order in which all NaNs are equal.
std::string ordering(bool descending, bool nan_first) {
  return cat(
      "const auto precedes = [](auto p, auto q) { const auto a = wide(p), b = wide(q); return a ",
      descending ? ">" : "<", " b || (", nan_first ? "a != a && b == b" : "a == a && b != b",
      "); };\n");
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
    Writer w(lowering);
    const char* place = run == 0 ? R"(
      Index place = at / run * run;
      for (Index k = place, end = min(k + run, length); k < end; ++k)
        place += k < at ? !precedes(key, line[k]) : precedes(line[k], key);
    )"
                                 : R"(
      const Index own = at / run * run, other = min((at / run ^ 1) * run, length);
      Index low = other, high = min(other + run, length);
      while (low < high) {
        const Index middle = low + (high - low) / 2;
        if (other < own ? !precedes(key, line[middle]) : precedes(line[middle], key)) low = middle + 1;
        else high = middle;
      }
      const Index place = min(own, other) + (at - own) + (low - other);
    )";
    w.for_each(x.layout.size(), fill(R"($order
      const Index length = $length, run = $run, at = i % Count(length), start = i - at;
      const auto* line = $x + start;
      const auto key = line[at];
      $place
      $keys[start + place] = key;
      $positions[start + place] = $origin;
    )",
                                     {{"order", order},
                                      {"length", w.number(length)},
                                      {"run", w.number(run ? run : kFirstRun)},
                                      {"x", w.input(from.keys)},
                                      {"origin", run ? w.input(from.positions) + "[i]" : "at"},
                                      {"place", place},
                                      {"keys", w.output(to.keys)},
                                      {"positions", w.output(to.positions)}}));
    from = to;
  }
  return from;
}

template <bool gives_positions>
std::vector<Operand> lower_sort(Lowering& lowering, Site& site) {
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
  add_copy(lowering, out, {whole.layout.sliced(axis, 0, out.layout.shape[axis]), whole.buffer});
  return {out};
}

std::vector<Operand> lower_searchsorted(Lowering& lowering, Site& site) {
  const Operand sorted = lowering.row_major(site.inputs[0]),
                values = lowering.row_major(site.inputs[1]);
  const Operand out = lowering.temporary(site.results[0]);
  Writer w(lowering);
  w.for_each(out.layout.size(),
             fill(R"($order
    const auto key = $values[i];
    Index low = 0, high = $length;
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      const auto member = $sorted[middle];
      if ($is_before) low = middle + 1;
      else high = middle;
    }
    $y[i] = low;
  )",
                  {{"order", ordering(false, false)},
                   {"values", w.input(values)},
                   {"sorted", w.input(sorted)},
                   {"y", w.output(out)},
                   {"length", w.number(sorted.layout.size())},
                   {"is_before", site.attrs["side"].as<ops::Side>() == ops::Side::right
                                     ? "!precedes(key, member)"
                                     : "precedes(member, key)"}}));
  return {out};
}

// A block for each set of boxes. It takes them by falling score, and each that is still kept
// strikes out later ones.
std::vector<Operand> lower_suppression(Lowering& lowering, Site& site) {
  const Operand boxes = lowering.row_major(site.inputs[0]),
                classes = lowering.row_major(site.inputs[2]);
  const Sorted sorted = sort_lines(lowering, site.inputs[1], ordering(true, false));
  const Operand out = lowering.temporary(site.results[0]);
  const int64_t count = out.layout.shape.back();
  Writer w(lowering);
  const auto setting = [&](const char* name) {
    return w.real(site.attrs[name].real(), boxes.layout.dtype);
  };
  w.launch(out.layout.size() / count, Writer::kThreads,
           fill(R"(
    using T = $type;
    const Index count = $count, start = blockIdx.x * count;
    const auto place = [&](Index k) { return start + Index($positions[start + k]); };
    const auto span = [&](Index box, int axis, T& low, T& high) {
      const T p = $boxes[4 * box + axis], q = $boxes[4 * box + axis + 2];
      const T first = $is_centered ? p - q / 2 : p, second = $is_centered ? p + q / 2 : q;
      low = second < first ? second : first, high = first < second ? second : first;
    };
    for (Index k = threadIdx.x; k < count; k += blockDim.x) $y[place(k)] = $scores[start + k] >= $least;
    for (Index best = 0; best < count; ++best) {
      __syncthreads();
      const Index a = place(best);
      if (!$y[a]) continue;
      for (Index k = best + 1 + threadIdx.x; k < count; k += blockDim.x) {
        const Index b = place(k);
        if (!$y[b] || $classes[a] != $classes[b]) continue;
        T shared = 1, area_a = 1, area_b = 1, low_a, high_a, low_b, high_b;
        EACH(axis, 2) {
          span(a, axis, low_a, high_a), span(b, axis, low_b, high_b);
          shared *= larger(smaller(high_a, high_b) - larger(low_a, low_b), T(0));
          area_a *= high_a - low_a, area_b *= high_b - low_b;
        }
        if (shared / (area_a + area_b - shared) > $most) $y[b] = false;
      }
    }
  )",
                {{"type", to_string(boxes.layout.dtype)},
                 {"count", w.number(count)},
                 {"boxes", w.input(boxes)},
                 {"classes", w.input(classes)},
                 {"scores", w.input(sorted.keys)},
                 {"positions", w.input(sorted.positions)},
                 {"y", w.output(out)},
                 {"is_centered", w.number(site.attrs["box_format"].as<ops::BoxFormat>() ==
                                          ops::BoxFormat::center_and_size)},
                 {"least", setting("score_threshold")},
                 {"most", setting("iou_threshold")}}));
  return {out};
}

const Registration registration = {
    {ops::non_max_suppression, {.lower = lower_suppression}},
    {ops::sort, {.lower = lower_sort<false>}},
    {ops::argsort, {.lower = lower_sort<true>}},
    {ops::argtopk, {.lower = lower_sort<true>}},
    {ops::searchsorted, {.lower = lower_searchsorted}},
};

}  // namespace
}  // namespace alnico::cuda
