// How the CPU runs each operation. The files in bind/ register one Kernel per operation, which
// serves eager calls and compiled programs alike.
#pragma once

#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/reduce.h"
#include "ir/op.h"

namespace alnico::cpu {

using Views = std::span<const View>;

// One run of a kernel. Inputs have any strides. Outputs are dense, and not all empty.
struct Launch {
  Views inputs, outputs;
  const Attrs& attrs;
  const Epilogue& epilogue;
};

// A kernel sets one of `run`, `run_dynamic`, `tile` and `reducer`. Those of the last two kinds
// fuse.
struct Kernel {
  // Which calls it takes; all if this is null.
  bool (*accepts)(const Call&) = nullptr;
  void (*run)(const Launch&) = nullptr;
  // For an operation whose result's shape depends on data, and which therefore allocates it.
  Tensors (*run_dynamic)(Views inputs, const Attrs&) = nullptr;
  // For an elementwise operation. `operand` is the type of its last input. Null declines the call.
  TileFunction (*tile)(DType operand, const Attrs&) = nullptr;
  // For a reduction over the attribute "axes". Null functions decline the call.
  Reducer (*reducer)(DType) = nullptr;

  // The order in which the axes of each result lie in memory; row-major if this is null. The
  // views here and in `flops` have no data.
  Shape (*order)(Views inputs, const Attrs&, const Shape& result) = nullptr;
  // The method that it takes, for reports.
  const char* (*method)(const Attrs&) = nullptr;
  // Operations per element of the result.
  double (*flops)(Views inputs, const Attrs&) = nullptr;
  // If it applies an epilogue to this call: the axis of the result along which a bias varies.
  std::optional<int> (*bias_axis)(const Call&) = nullptr;
  // Whether its result, which has the channels innermost, may be a slice of a wider one's channels.
  bool writes_slices = false;
  // For a convolution: whether it does as well on a few rows of its input at a time.
  bool (*suits_bands)(const Attrs&) = nullptr;

  // For a kernel that writes its last input into a copy of its first. The output of `run` may then
  // be that input itself. `save` gives the elements that `run` would replace, in the shape of the
  // last input, and `restore` takes those in its place and cannot fail.
  void (*save)(const Launch&) = nullptr;
  void (*restore)(const Launch&) = nullptr;

  bool supports(const Call& call) const;
  Layout result_layout(Views inputs, const Attrs& attrs, const Type& result) const;
};

// Define one of these as a global constant to register kernels.
struct Registration {
  struct Entry {
    const Op& op;
    Kernel kernel;
  };
  Registration(std::initializer_list<Entry> entries);
};

const Kernel* find_kernel(const Op& op);

// The order of a reduction's result, given that of the terms.
Shape reduced_order(const Shape& order, const Attrs& attrs);

inline bool is_float32(const Call& call) { return call[0].dtype() == DType::float32; }

}  // namespace alnico::cpu
