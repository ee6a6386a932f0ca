// One task of a recurrent step, which takes one panel of units through all their gates. Threads
// meet the same tasks at every step, so each keeps its part of the weight in cache.
#pragma once

#include "backends/cpu/kernels/recurrent_layer.h"

namespace alnico::cpu::recurrent {

inline constexpr int64_t kBlockRows = 3 * kTileRows, kMostColumns = 64;

// The values of one block of rows and units, without gaps.
struct Tile {
  alignas(kAlignment) float data[kBlockRows * kMostColumns];
};

// Arithmetic on some rows and one panel of units.
struct Block {
  const Layer& layer;
  int64_t row, rows, unit, columns;

  void load(Tile& tile, Matrix from) const {
    for (int64_t r = 0; r < rows; ++r)
      std::copy_n(from.data + (row + r) * from.stride + unit, columns, tile.data + r * columns);
  }

  void store(Matrix to, const Tile& tile) const {
    for (int64_t r = 0; r < rows; ++r)
      std::copy_n(tile.data + r * columns, columns, to.data + (row + r) * to.stride + unit);
  }

  // x = function(x, y)
  void apply(TileFunction function, Tile& x, const Tile& y) const {
    const void* operands[] = {x.data, y.data};
    function(x.data, operands, rows * columns);
  }

  void apply(TileFunction function, Tile& x, Matrix y) const {
    Tile loaded;
    load(loaded, y);
    apply(function, x, loaded);
  }

  // The product of h with the weight of a gate.
  void multiply(Tile& sums, Matrix h, int gate) const {
    const float* panel = layer.weight.panel(unit, gate);
    const int64_t tiles = ceil_div(rows, kTileRows);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t first = rows * tile / tiles, count = rows * (tile + 1) / tiles - first;
      const float* starts[kTileRows];
      for (int r = 0; r < count; ++r) starts[r] = h.data + (row + first + r) * h.stride;
      simd().gemm({.a = starts,
                   .a_stride = 0,
                   .a_offset = 0,
                   .segments = 1,
                   .depth = layer.units,
                   .b = panel,
                   .rows = static_cast<int>(count),
                   .columns = static_cast<int>(columns),
                   .c = sums.data + first * columns,
                   .c_stride = columns,
                   .finish = {},
                   .prefetch = reinterpret_cast<const char*>(panel),
                   .prefetch_step = 0});
    }
  }

  void add_input(Tile& sums, int gate) const {
    apply(simd().add, sums, layer.gate_of(layer.operand(0), gate));
  }

  void activate(Tile& x, int index) const {
    const std::span<float> values(x.data, rows * columns);
    const auto slope = static_cast<float>(layer.options.hardsigmoid_slope);
    switch (layer.options.activations[index]) {
      case Activation::none: return;
      case Activation::tanh: return apply(simd().tanh, x, x);
      case Activation::sigmoid: return apply(simd().sigmoid, x, x);
      case Activation::relu:
        for (float& value : values) value = value < 0 ? 0 : value;
        return;
      case Activation::hardsigmoid:
        for (float& value : values) value = std::clamp(value * slope + 0.5f, 0.0f, 1.0f);
    }
  }

  void gate(Tile& x, int index) const {
    multiply(x, layer.seen, index);
    add_input(x, index);
    activate(x, index);
  }
};

inline void for_each_block(const Layer& layer, FunctionRef<void(const Block&)> body) {
  const int64_t panel = simd().panel, row_blocks = ceil_div(layer.batch, kBlockRows);
  const int64_t cost = layer.options.places.size() * layer.weight.panel_size() *
                       std::min(layer.batch + 1, kBlockRows) / 2;
  parallel_for(ceil_div(layer.units, panel) * row_blocks, cost, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t row = task % row_blocks * kBlockRows, unit = task / row_blocks * panel;
      body({layer, row, std::min(kBlockRows, layer.batch - row), unit,
            std::min(panel, layer.units - unit)});
    }
  });
}

}  // namespace alnico::cpu::recurrent
