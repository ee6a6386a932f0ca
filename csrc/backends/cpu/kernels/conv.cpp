#include "backends/cpu/kernels/conv.h"

#include <vector>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/channelwise.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd.h"
#include "backends/cpu/kernels/winograd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

bool is_winograd(ConvMethod method) {
  return method == ConvMethod::winograd2 || method == ConvMethod::winograd4;
}
int tile_size(ConvMethod method) { return method == ConvMethod::winograd4 ? 4 : 2; }
int64_t filter_depth(const Filter& filter) {
  return element_count(filter.shape.slice(1, filter.shape.size()));
}

// Packs pieces of a filter with any strides. A segment is a tap, and `b_offset` is a group.
class FilterPacker {
 public:
  FilterPacker(const View& weights, int64_t groups)
      : weights_(weights), outputs_(weights.shape[0] / groups) {
    const Shape strides = weights.strides.slice(2, weights.rank());
    const StridedLoop<1> taps(weights.shape.slice(2, weights.rank()), {&strides});
    for (int64_t tap = 0; tap < taps.size(); ++tap) offsets_.push_back(taps.at(tap)[0]);
    const auto [low, high] = std::ranges::minmax(offsets_);
    lowest_ = low;
    // Taps that lie close together, as they do in a row-major filter, are transposed together.
    if (taps.size() < 2 || high - low >= 3 * taps.size() || weights.strides[0] == 1) return;
    segments_.resize(high - low + 1, -1);
    for (int64_t tap = 0; tap < taps.size(); ++tap) segments_[offsets_[tap] - low] = tap;
    if (std::ssize(segments_) - std::ranges::count(segments_, -1) < taps.size()) segments_.clear();
  }

  void operator()(float* panels, const Gemm::Patch& patch) const {
    const Simd& set = simd();
    const int64_t across = weights_.strides[0], down = weights_.strides[1],
                  taps = std::ssize(offsets_);
    for (int64_t left = patch.left; left < patch.right; left += set.panel) {
      const int64_t columns = std::min<int64_t>(set.panel, patch.right - left);
      const float* corner = weights_.data<float>() + (patch.b_offset * outputs_ + left) * across +
                            patch.offset * down;
      float* const panel = panels + (left - patch.left) * taps * patch.depth;
      if (!segments_.empty()) {
        set.pack_taps(panel, {corner + lowest_, patch.depth, columns, down, across,
                              std::ssize(segments_), segments_.data()});
        continue;
      }
      for (int64_t tap = 0; tap < taps; ++tap)
        set.pack(panel + tap * packed_size(patch.depth, columns), corner + offsets_[tap],
                 patch.depth, columns, down, across);
    }
  }

 private:
  const View& weights_;
  int64_t outputs_, lowest_;
  std::vector<int64_t> offsets_, segments_;
};

// An implicit matrix product per group: a row is an output pixel, with a segment for each tap.
void direct_conv(const View& x, const float* packed, const Filter& filter, const Window& window,
                 const View& out, const Epilogue& epilogue, const FilterPacker* packer = nullptr) {
  const Taps taps(x, filter.groups, window);
  const WindowLocator locator(taps.input(), taps.window(), out.shape, taps.outside());
  const int64_t columns = filter.shape[0] / filter.groups,
                matrix = packer ? 1 : packed_size(filter_depth(filter), columns);
  const auto locate_rows = [&](int64_t first, int64_t count, const float** starts) {
    locator.locate(first, count, starts);
  };
  const auto member = [&](int64_t group) {
    return Gemm::Member{group * filter.shape[1], group * matrix, group * columns, group * columns};
  };
  Gemm product{filter.groups, locator.pixels(), columns, locator.taps(),    taps.length(),
               locate_rows,   member,           packed,  out.data<float>(), pixel_stride(out)};
  if (packer) product.pack = *packer;
  if (filter.method == ConvMethod::bf16) product.elements = Elements::bf16;
  gemm(product, epilogue);
}

}  // namespace

ConvMethod choose_conv_method(const Shape& filter, int64_t groups, const Shape& strides,
                              const Shape& dilations, const Shape& positions, bool may_round) {
  if (groups > 1 && filter[0] == groups * filter[1] && is_narrow_group(filter[1]))
    return ConvMethod::depthwise;
  // A pair must not lie across two groups.
  const bool uses_bf16 = may_round && filter[1] > 1 && (groups == 1 || filter[1] % 2 == 0);
  const ConvMethod direct = uses_bf16 ? ConvMethod::bf16 : ConvMethod::direct;
  const Shape ones = {1, 1};
  if (groups != 1 || filter.slice(2, filter.size()) != Shape{3, 3} || strides != ones ||
      dilations != ones)
    return direct;
  // Winograd's transforms would magnify the rounding, so that method stays in float32.
  if (uses_bf16 && amx()) return direct;
  const int size = best_winograd_tile(filter[1], filter[0], positions, uses_bf16 ? 0.5 : 1);
  return size == 4 ? ConvMethod::winograd4 : size == 2 ? ConvMethod::winograd2 : direct;
}

int64_t packed_size(const Filter& filter) {
  switch (filter.method) {
    case ConvMethod::direct:
    case ConvMethod::bf16:
      return filter.groups * packed_size(filter_depth(filter), filter.shape[0] / filter.groups);
    case ConvMethod::depthwise: return element_count(filter.shape);
    default:
      return winograd_points(tile_size(filter.method)) *
             packed_size(filter.shape[1], filter.shape[0]);
  }
}

void pack_filter(float* packed, const View& weights, const Filter& filter) {
  if (filter.method == ConvMethod::depthwise) return pack_depthwise(packed, weights);
  if (is_winograd(filter.method)) return pack_winograd(packed, weights, tile_size(filter.method));
  const FilterPacker packer(weights, filter.groups);
  const int64_t panel = simd().panel, columns = filter.shape[0] / filter.groups,
                depth = filter_depth(filter);
  const int64_t panels = ceil_div(columns, panel);
  parallel_for(filter.groups * panels, depth * panel, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t group = task / panels, left = task % panels * panel;
      packer(packed + group * packed_size(depth, columns) + left * depth,
             {group, left, std::min(left + panel, columns), 0, filter.shape[1]});
    }
  });
}

void conv(const View& x, const float* packed, const Filter& filter, const Window& window,
          const View& out, const Epilogue& epilogue) {
  if (filter.method == ConvMethod::depthwise)
    return depthwise_conv(x, packed, filter.shape[1], window, out, epilogue);
  if (is_winograd(filter.method))
    return winograd_conv(x, packed, tile_size(filter.method), window, out, epilogue);
  direct_conv(x, packed, filter, window, out, epilogue);
}

void conv(const View& x, const View& weights, int64_t groups, const Window& window, const View& out,
          const Epilogue& epilogue) {
  Filter filter{weights.shape, groups,
                choose_conv_method(weights.shape, groups, window.strides, window.dilations,
                                   out.shape.slice(2, out.rank()))};
  // Transforming weights for a single use pays only over many pixels.
  const int64_t pixels = out.size() / out.shape[1];
  if (filter.method != ConvMethod::depthwise && pixels < 1024) filter.method = ConvMethod::direct;
  if (filter.method == ConvMethod::direct && pixels <= kFewRows &&
      weights.shape[1] >= kFewChannels) {
    const FilterPacker packer(weights, groups);
    return direct_conv(x, nullptr, filter, window, out, epilogue, &packer);
  }
  const Buffer packed(packed_size(filter) * sizeof(float));
  pack_filter(packed.data<float>(), weights, filter);
  conv(x, packed.data<float>(), filter, window, out, epilogue);
}

}  // namespace alnico::cpu
