#include "ir/backend.h"

#include "core/device_memory.h"

namespace alnico {

void Program::run_into(const TensorRefs& inputs, const TensorRefs& outputs) const {
  const Tensors results = run(copies(inputs));
  if (results.empty()) return;
  const Device device = results[0].device();
  wait_if_pending(device, results);
  for (int i = 0; i < results.size(); ++i) copy(*outputs[i], results[i]);
  finish(device, results);
}

}  // namespace alnico
