// The arithmetic of each kind of cell.
#include "backends/cpu/kernels/recurrent.h"

#include "backends/cpu/kernels/recurrent_block.h"

namespace alnico::cpu {
namespace {

using recurrent::Block, recurrent::Layer, recurrent::Tile;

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

}  // namespace

void rnn(const CellSettings& cell, std::span<const View> inputs, std::span<const View> outputs) {
  Layer layer(cell, inputs, outputs, 3, 1);
  layer.run([&] {
    for_each_block(layer, [&](const Block& block) {
      Tile h;
      block.gate(h, 0);
      block.store(layer.next_state(0), h);
    });
  });
}

void lstm(const CellSettings& cell, std::span<const View> inputs, std::span<const View> outputs) {
  Layer layer(cell, inputs, outputs, 4, 2);
  layer.run([&] { for_each_block(layer, &lstm_step); });
}

void gru(const CellSettings& cell, std::span<const View> inputs, std::span<const View> outputs,
         bool resets_after, bool flips) {
  Layer layer(cell, inputs, outputs, 4, 1);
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

}  // namespace alnico::cpu
