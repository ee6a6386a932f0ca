// Recurrent layers in float32. At each step, a task takes one panel of units through all their
// gates. Threads meet the same tasks at every step, so each keeps its part of the weight in cache.
#include "ops/recurrent.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/simd.h"
#include "core/interrupt.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

using ops::Activation;

constexpr int64_t kBlockRows = 3 * kTileRows, kMostColumns = 64;

// Rows of floats.
struct Matrix {
  float* data;
  int64_t stride;
};

// The values of one block of rows and units, without gaps.
struct Tile {
  alignas(kAlignment) float data[kBlockRows * kMostColumns];
};

// The recurrent weight, with the gates of each panel of units side by side.
class Weight {
 public:
  Weight(const View& weight, const Shape& places)
      : depth_(weight.shape[1]),
        gates_(places.size()),
        panels_(ceil_div(depth_, simd().panel) * gates_ * panel_size() * sizeof(float)) {
    parallel_for(
        ceil_div(depth_, simd().panel), gates_ * panel_size(), [&](int64_t i, int64_t end) {
          for (int64_t unit = i * simd().panel; unit < end * simd().panel; unit += simd().panel) {
            for (int gate = 0; gate < gates_; ++gate) {
              const float* rows =
                  weight.data<float>() + (places[gate] * depth_ + unit) * weight.strides[0];
              simd().pack(panel(unit, gate), rows, depth_,
                          std::min<int64_t>(simd().panel, depth_ - unit), weight.strides[1],
                          weight.strides[0]);
            }
          }
        });
  }

  int64_t panel_size() const { return depth_ * simd().panel; }
  float* panel(int64_t unit, int gate) const {
    return panels_.data<float>() + (unit / simd().panel * gates_ + gate) * panel_size();
  }

 private:
  int64_t depth_;
  int gates_;
  Buffer panels_;
};

// What all blocks of all steps share.
class Layer {
 public:
  Layer(const ops::CellOptions& cell, const Launch& launch, size_t mask_operand, int state_count)
      : options(cell),
        weight(launch.inputs[1], cell.places),
        steps(launch.inputs[0].shape[0]),
        batch(launch.inputs[0].shape[1]),
        units(launch.inputs[1].shape[1]),
        launch_(launch),
        state_count_(state_count),
        mask_operand_(mask_operand),
        scratch_(2 * batch * units * sizeof(float)) {
    for (size_t i = 0; i < launch.inputs.size(); ++i)
      operands_.push_back(Readable(launch.inputs[i], i == 1 || is_rows(launch.inputs[i]),
                                   axis_range(0, launch.inputs[i].rank())));
  }

  // Calls `step` for each time in turn, and then writes the last states.
  void run(FunctionRef<void()> step) {
    for (int i = 0; i < state_count_; ++i) states[i] = operand(2 + i);
    for (int64_t count = 0; count < steps; ++count) {
      poll_interrupt();
      time_ = options.reverse ? steps - 1 - count : count;
      seen = states[0];
      if (has_operand(mask_operand_)) seen = masked(seen, operand(mask_operand_));
      step();
      for (int i = 0; i < state_count_; ++i) states[i] = next_state(i);
    }
    for (int i = 0; i < state_count_; ++i) {
      for (int64_t row = 0; row < batch; ++row) {
        std::copy_n(states[i].data + row * states[i].stride, units,
                    launch_.outputs[i].data<float>() + row * units);
      }
    }
  }

  bool has_operand(size_t i) const { return i < launch_.inputs.size(); }
  // A sequence gives its rows for now, and a vector the same row for all.
  Matrix operand(int i) const {
    const View& view = operands_[i];
    return {view.data<float>() + (view.rank() == 3 ? time_ * view.strides[0] : 0),
            view.rank() == 1 ? 0 : view.strides[view.rank() - 2]};
  }
  Matrix gate_of(Matrix all, int gate) const {
    return {all.data + options.places[gate] * units, all.stride};
  }
  Matrix next_state(int i) const {
    return {launch_.outputs[state_count_ + i].data<float>() + time_ * batch * units, units};
  }
  Matrix spare() const { return {scratch_.data<float>() + batch * units, units}; }

  const ops::CellOptions options;
  const Weight weight;
  const int64_t steps, batch, units;
  Matrix states[2], seen;  // Before this step, and the first of them as the gates see it.

 private:
  static bool is_rows(const View& view) { return view.strides.back() == 1; }

  Matrix masked(Matrix h, Matrix mask) const {
    for (int64_t row = 0; row < batch; ++row) {
      const void* factors[] = {h.data + row * h.stride, mask.data + row * mask.stride};
      simd().multiply(scratch_.data<float>() + row * units, factors, units);
    }
    return {scratch_.data<float>(), units};
  }

  const Launch& launch_;
  int state_count_, mask_operand_;
  std::vector<Readable> operands_;
  Buffer scratch_;
  int64_t time_ = 0;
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

void for_each_block(const Layer& layer, FunctionRef<void(const Block&)> body) {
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

void run_rnn(const Launch& launch) {
  Layer layer({ops::rnn_steps, launch.attrs}, launch, 3, 1);
  layer.run([&] {
    for_each_block(layer, [&](const Block& block) {
      Tile h;
      block.gate(h, 0);
      block.store(layer.next_state(0), h);
    });
  });
}

void lstm_step(const Block& block) {
  const Layer& layer = block.layer;
  Tile c, gates[4];
  block.load(c, layer.states[1]);
  for (int i = 0; i < 4; ++i) {
    block.multiply(gates[i], layer.seen, i);
    block.add_input(gates[i], i);
    if (layer.has_operand(5)) {
      Tile peep;
      block.load(peep, layer.gate_of(layer.operand(5), i));
      block.apply(simd().multiply, peep, c);
      block.apply(simd().add, gates[i], peep);
    }
    block.activate(gates[i], i);
  }
  block.apply(simd().multiply, c, gates[1]);
  block.apply(simd().multiply, gates[0], gates[2]);
  block.apply(simd().add, c, gates[0]);
  block.store(layer.next_state(1), c);
  block.activate(c, 4);
  block.apply(simd().multiply, c, gates[3]);
  block.store(layer.next_state(0), c);
}

void run_lstm(const Launch& launch) {
  Layer layer({ops::lstm_steps, launch.attrs}, launch, 4, 2);
  layer.run([&] { for_each_block(layer, &lstm_step); });
}

void run_gru(const Launch& launch) {
  Layer layer({ops::gru_steps, launch.attrs}, launch, 4, 1);
  const bool resets_after = launch.attrs["reset_after"].flag();
  const bool flips = launch.attrs["flip_update"].flag();
  const auto reset = [&](const Block& block) {
    Tile r;
    block.gate(r, 0);
    block.apply(simd().multiply, r, layer.seen);
    block.store(layer.spare(), r);
  };
  const auto update = [&](const Block& block) {
    Tile gate, n, h;
    block.multiply(n, resets_after ? layer.seen : layer.spare(), 2);
    block.apply(simd().add, n, layer.operand(3));
    if (resets_after) {
      block.gate(gate, 0);
      block.apply(simd().multiply, n, gate);
    }
    block.add_input(n, 2);
    block.activate(n, 2);
    block.gate(gate, 1);
    block.load(h, layer.states[0]);
    Tile &from = flips ? h : n, &to = flips ? n : h;
    block.apply(simd().subtract, to, from);
    block.apply(simd().multiply, to, gate);
    block.apply(simd().add, to, from);
    block.store(layer.next_state(0), to);
  };
  layer.run([&] {
    if (!resets_after) for_each_block(layer, reset);
    for_each_block(layer, update);
  });
}

Kernel recurrent(void (*run)(const Launch&)) { return {.accepts = is_float32, .run = run}; }

const Registration registration = {
    {ops::rnn_steps, recurrent(run_rnn)},
    {ops::lstm_steps, recurrent(run_lstm)},
    {ops::gru_steps, recurrent(run_gru)},
};

}  // namespace
}  // namespace alnico::cpu
