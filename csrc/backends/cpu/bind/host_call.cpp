#include "ops/host_call.h"

#include "backends/cpu/kernel.h"
#include "core/copy.h"

namespace alnico::cpu {
namespace {

void run_host_call(const Launch& l) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < l.inputs.size(); ++i) {
    const View& out = l.outputs[i];
    copy(out, l.inputs[i]);
    tensors.push_back(Tensor::borrow(out.data(), Layout::contiguous(out.dtype, out.shape),
                                     Access::writable, nullptr));
  }
  ops::find_host_function(l.attrs["function"].integer())(tensors);
}

const Registration host_call_operations = {{ops::host_call, {.run = run_host_call}}};

}  // namespace
}  // namespace alnico::cpu
