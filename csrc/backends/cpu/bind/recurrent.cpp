#include "ops/recurrent.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/recurrent.h"

namespace alnico::cpu {
namespace {

void run_rnn(const Launch& launch) {
  rnn(ops::CellOptions(ops::rnn_steps, launch.attrs), launch.inputs, launch.outputs);
}

void run_lstm(const Launch& launch) {
  lstm(ops::CellOptions(ops::lstm_steps, launch.attrs), launch.inputs, launch.outputs);
}

void run_gru(const Launch& launch) {
  gru(ops::CellOptions(ops::gru_steps, launch.attrs), launch.inputs, launch.outputs,
      launch.attrs["reset_after"].flag(), launch.attrs["flip_update"].flag());
}

const Registration recurrent_operations = {
    {ops::rnn_steps, {.accepts = is_float32, .run = run_rnn}},
    {ops::lstm_steps, {.accepts = is_float32, .run = run_lstm}},
    {ops::gru_steps, {.accepts = is_float32, .run = run_gru}},
};

}  // namespace
}  // namespace alnico::cpu
