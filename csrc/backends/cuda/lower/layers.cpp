// Softmax and layer norm, with a warp for each row, and max pooling.
#include "backends/cuda/writer.h"
#include "ops/activation.h"
#include "ops/convolution.h"
#include "ops/normalization.h"

namespace alnico::cuda {
namespace {

constexpr int kRowThreads = 128;

bool is_narrow_float(const Call& call) {
  return is_half(call[0].dtype()) || call[0].dtype() == DType::float32;
}

// In `body`, each(f) calls f(position, element) on the lane's share of the row, and write(f) stores
// f of those.
std::vector<Operand> add_rows(Lowering& lowering, Writer& w, const Site& site,
                              const std::string& body) {
  const Operand x = lowering.row_major(site.inputs[0]), out = lowering.temporary(site.results[0]);
  const int64_t length =
      element_count(x.layout.shape.slice(site.attrs["axis"].integer(), x.layout.rank()));
  const int64_t rows = x.layout.size() / length;
  w.launch(ceil_div(rows * 32, kRowThreads), kRowThreads,
           fill(R"(
    constexpr int N = $width;
    const Index row = i / 32, length = $length, first = i % 32 * N;
    if (row >= $rows) return;
    const auto each = [&](auto f) {
      for (Index at = first; at < length; at += 32 * N) {
        const auto pack = load<N>($x + row * length + at);
        EACH(k, N) f(wide(pack.at[k]));
      }
    };
    const auto write = [&](auto f) {
      for (Index at = first; at < length; at += 32 * N) {
        auto pack = load<N>($x + row * length + at);
        EACH(k, N) pack.at[k] = convert<$type>(f(wide(pack.at[k]), at, k));
        store($y + row * length + at, pack);
      }
    };
    const auto head = [&] { return wide(load<N>($x + row * length).at[0]); };
    const auto total = [&](auto term) {
      float sum = 0;
      each([&](float x) { sum += term(x); });
      return across_warp(sum, [](float a, float b) { return a + b; });
    };
    $body)",
                {{"width", cat(pack_width(x.layout.dtype, length))},
                 {"length", w.number(length)},
                 {"rows", w.number(rows)},
                 {"x", w.input(x)},
                 {"y", w.output(out)},
                 {"type", to_string(x.layout.dtype)},
                 {"body", body}}));
  return {out};
}

std::vector<Operand> lower_softmax(Lowering& lowering, Site& site) {
  Writer w(lowering);
  return add_rows(lowering, w, site, R"(
    float peak = -INFINITY;
    each([&](float x) { peak = fmaxf(peak, x); });
    peak = across_warp(peak, [](float a, float b) { return fmaxf(a, b); });
    const float scale = 1 / total([&](float x) { return exp(x - peak); });
    write([&](float x, Index, int) { return exp(x - peak) * scale; });
  )");
}

// The mean is measured from the row's first element, as on the CPU.
std::vector<Operand> lower_layer_norm(Lowering& lowering, Site& site) {
  Writer w(lowering);
  const auto apply = [&](size_t index, const char* sign) {
    return index < site.inputs.size()
               ? cat(sign, " wide(load<N>(", w.input(lowering.row_major(site.inputs[index])),
                     " + at).at[k])")
               : "";
  };
  return add_rows(lowering, w, site,
                  fill(R"(
    const float origin = head(), mean = origin + total([&](float x) { return x - origin; }) / length;
    const float scale = 1 / sqrt(total([&](float x) { return (x - mean) * (x - mean); }) / length + $eps);
    write([&](float x, Index at, int k) { return (x - mean) * scale $weight $bias; });
  )",
                       {{"eps", w.real(site.attrs["eps"].real())},
                        {"weight", apply(1, "*")},
                        {"bias", apply(2, "+")}}));
}

bool accepts_layer_norm(const Call& call) {
  const Dims row = call[0].shape().slice(call.attr("axis").integer(), call[0].rank());
  return is_narrow_float(call) && std::all_of(call.inputs.begin() + 1, call.inputs.end(),
                                              [&](const Value& v) { return v.shape() == row; });
}

// A thread takes a few adjacent channels of one pixel.
std::vector<Operand> lower_max_pool(Lowering& lowering, Site& site) {
  const int axes = site.results[0].rank() - 2;
  const Shape order = channels_last(axes + 2), &shape = site.results[0].shape;
  const Operand x = lowering.dense(site.inputs[0], order),
                out = lowering.temporary(Layout::dense(x.layout.dtype, shape, order));
  const int width = pack_width(x.layout.dtype, shape[1]);
  Writer w(lowering);
  std::string place, loops, offset;
  for (int a = axes - 1; a >= 0; --a) {
    const auto setting = [&](const char* name) { return w.number(site.attrs[name].integers()[a]); };
    const std::string n = cat(a), positions = w.number(shape[a + 2]);
    place += fill(
        "const Index start$n = Index(rest % Count($positions)) * $stride - $pad; rest /= "
        "Count($positions);\n",
        {{"n", n},
         {"positions", positions},
         {"stride", setting("strides")},
         {"pad", setting("pads")}});
    loops.insert(0, fill("for (Index k$n = 0; k$n < $kernel; ++k$n) if (const Index at$n = start$n "
                         "+ k$n * $dilation; Count(at$n) < Count($size))\n",
                         {{"n", n},
                          {"kernel", setting("kernel")},
                          {"dilation", setting("dilations")},
                          {"size", w.number(x.layout.shape[a + 2])}}));
    offset += cat(" + at", n, " * ", w.number(x.layout.strides[a + 2]));
  }
  w.for_each(out.layout.size() / width, fill(R"(
    constexpr int N = $width;
    Count rest = i / Count($packs);
    const Index channel = (i - rest * $packs) * N;
    $place
    float peaks[N];
    EACH(k, N) peaks[k] = -INFINITY;
    $loops {
      const auto pack = load<N>($x + Index(rest) * $image + channel $offset);
      EACH(k, N) peaks[k] = larger(peaks[k], wide(pack.at[k]));
    }
    Pack<$type, N> results;
    EACH(k, N) results.at[k] = convert<$type>(peaks[k]);
    store($y + i * N, results);
  )",
                                             {{"width", cat(width)},
                                              {"packs", w.number(shape[1] / width)},
                                              {"place", place},
                                              {"loops", loops},
                                              {"offset", offset},
                                              {"x", w.input(x)},
                                              {"y", w.output(out)},
                                              {"image", w.number(x.layout.strides[0])},
                                              {"type", to_string(x.layout.dtype)}}));
  return {out};
}

const Registration registration = {
    {ops::softmax,
     {.accepts =
          [](const Call& call) {
            return is_narrow_float(call) && call.attr("axis").integer() == call[0].rank() - 1;
          },
      .lower = lower_softmax}},
    {ops::layer_norm, {.accepts = accepts_layer_norm, .lower = lower_layer_norm}},
    {ops::max_pool, {.accepts = is_narrow_float, .lower = lower_max_pool}},
};

}  // namespace
}  // namespace alnico::cuda
