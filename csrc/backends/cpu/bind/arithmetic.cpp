#include "ops/arithmetic.h"

#include "backends/cpu/kernel.h"
#include "core/copy.h"

namespace alnico::cpu {
namespace {

void run_bitcast(const Launch& launch) {
  const View& x = launch.inputs[0];
  copy(View(Layout::contiguous(x.dtype, x.shape), launch.outputs[0].data()), x);
}

const Registration arithmetic_operations = {{ops::bitcast, {.run = run_bitcast}}};

}  // namespace
}  // namespace alnico::cpu
