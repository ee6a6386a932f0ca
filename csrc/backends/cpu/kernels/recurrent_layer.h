// A recurrent layer on its way through time: its packed weight, its operands and its states.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/kernels/readable.h"
#include "backends/cpu/kernels/simd.h"
#include "core/cell_settings.h"
#include "core/interrupt.h"
#include "core/threads.h"

namespace alnico::cpu::recurrent {

// Rows of floats.
struct Matrix {
  float* data;
  int64_t stride;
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
  Layer(const CellSettings& cell, std::span<const View> inputs, std::span<const View> outputs,
        size_t mask_operand, int state_count)
      : options(cell),
        weight(inputs[1], cell.places),
        steps(inputs[0].shape[0]),
        batch(inputs[0].shape[1]),
        units(inputs[1].shape[1]),
        outputs_(outputs),
        state_count_(state_count),
        mask_operand_(mask_operand),
        scratch_(2 * batch * units * sizeof(float)) {
    for (size_t i = 0; i < inputs.size(); ++i)
      operands_.push_back(
          Readable(inputs[i], i == 1 || is_rows(inputs[i]), axis_range(0, inputs[i].rank())));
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
                    outputs_[i].data<float>() + row * units);
      }
    }
  }

  bool has_operand(size_t i) const { return i < operands_.size(); }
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
    return {outputs_[state_count_ + i].data<float>() + time_ * batch * units, units};
  }
  Matrix spare() const { return {scratch_.data<float>() + batch * units, units}; }

  const CellSettings options;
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

  std::span<const View> outputs_;
  int state_count_, mask_operand_;
  std::vector<Readable> operands_;
  Buffer scratch_;
  int64_t time_ = 0;
};

}  // namespace alnico::cpu::recurrent
