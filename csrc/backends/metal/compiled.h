// One MPSGraphExecutable, and how to call it.
#pragma once

#include "backends/metal/lowering.h"

namespace alnico::metal {

// In the executable's own order.
struct Signature {
  std::vector<Slot> feeds, targets;

  bool operator==(const Signature&) const = default;
};

// Any number of threads may run it at once.
class Compiled {
 public:
  // It leaves the outputs that are empty alone.
  Compiled(Lowering& lowering, const Terms& outputs);
  Compiled(MPSGraphExecutable* executable, Signature signature, const CompileOptions& options);

  MPSGraphExecutable* executable() const { return executable_.get(); }
  const Signature& signature() const { return signature_; }

  // Encodes a run, and does not wait. Each tensor starts its own buffer. The inputs have the
  // layouts that they were lowered with, and the outputs are row-major.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, bool is_small) const;

 private:
  Ref<MPSGraphExecutable*> executable_;
  Signature signature_;
  Tensors weights_;
};

// Calls `compile` with the descriptor for these options, and raises what the compiler reports.
void with_descriptor(const CompileOptions& options,
                     FunctionRef<void(MPSGraphCompilationDescriptor*)> compile);

MPSGraphDevice* graph_device();
MPSGraphShapedType* shaped_type(const Slot& slot);

}  // namespace alnico::metal
