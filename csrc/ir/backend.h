// What a device must provide.
#pragma once

#include <span>

#include "ir/graph.h"

namespace alnico {

enum class Precision {
  exact,
  fast,  // Products may round their operands, on a device where that is quicker.
  // Products, and the mild operations between them, use that type in place of float32.
  float16,
  bfloat16,
};

struct CompileOptions {
  Device device;
  // Level 0 runs one primitive at a time, and is the reference for level 1.
  int optimization_level = 1;
  // Favour power over latency. This never changes results.
  bool efficiency = false;
  // Log each specialisation to standard error.
  bool verbose = false;
  Precision precision = Precision::exact;
  // The CPU threads, or 0 for those of the process.
  int threads = 0;
  // Whether a failed run must leave the inputs that it overwrites as they were. The body of a loop
  // need not, since what it carries is lost with the error.
  bool transactional = true;
};

// Copying a tensor costs a good part of a small run.
using TensorRefs = SmallVector<const Tensor*, 8>;

inline TensorRefs references(std::span<const Tensor> tensors) {
  TensorRefs result;
  for (const Tensor& tensor : tensors) result.push_back(&tensor);
  return result;
}

inline Tensors copies(const TensorRefs& tensors) {
  Tensors result;
  for (const Tensor* tensor : tensors) result.push_back(*tensor);
  return result;
}

struct StepReport {
  std::string name;  // The fused operations, joined by '+'.
  Device device;
  std::vector<Type> inputs, results;
  double flops = 0;       // Counted as the operation is defined, whatever method the kernel uses.
  double seconds = 0;     // Set only by profiling.
  std::string note = {};  // Such as why it is not on the executable's device.
};

// A graph compiled for one set of shapes. Any number of threads may run it at once.
class Program {
 public:
  virtual ~Program() = default;

  // Takes and returns contiguous tensors. The results are new, or are the inputs that the graph's
  // `overwrites` names; a run that fails leaves those as they were. `seconds`, unless it is empty,
  // receives the time of each step.
  virtual Tensors run(std::span<const Tensor> inputs, std::span<double> seconds = {}) const = 0;

  // The same for a graph without `overwrites`, into contiguous outputs that overlap nothing.
  // They are complete on return. By default it runs and copies.
  virtual void run_into(const TensorRefs& inputs, const TensorRefs& outputs) const;

  virtual std::vector<StepReport> steps() const = 0;
  virtual int64_t arena_bytes() const = 0;
};

// That of a device other than the CPU is its `DeviceMemory` too.
class Backend {
 public:
  virtual ~Backend() = default;

  // Why a call or a view must run whole on the CPU, or nothing. Sizes may still be unknown.
  virtual std::string_view refusal(const Call&, const Types& /*results*/) const { return {}; }

  // Whether it has a kernel for a call that it does not refuse. What it declines is expanded into
  // simpler calls, but a branch or a loop is then driven by the host.
  virtual bool supports(const Call& call) const = 0;

  // Runs one supported call now. Its inputs are tensors with any strides.
  virtual Tensors evaluate(const Call& call, const Types& results) const = 0;

  // The same for a call with one result, written over `target`, which is one of its inputs and
  // overlaps no other. Returns false, having done nothing, if it has no such kernel.
  virtual bool evaluate_in_place(const Call&, const Tensor& /*target*/) const { return false; }

  // The same computation, with its weights in forms from which `restore_weights` recovers them. An
  // executable keeps this in place of the graph that it was given, and so holds each weight once.
  virtual GraphPtr store_weights(GraphPtr graph, const CompileOptions&) const { return graph; }

  // Rewrites a graph, once per executable, into the back end's own operations. Sizes may still be
  // unknown. Constants are folded afterwards, so packing a weight is just another operation.
  virtual GraphPtr prepare(const Graph& graph, const CompileOptions& options) const = 0;

  // Compiles a graph of views and supported calls whose sizes are all known.
  virtual std::unique_ptr<Program> compile(GraphPtr graph, const CompileOptions& options) const = 0;
};

}  // namespace alnico
