// CUDA's part in making a schedule: a launch for each step. It needs no GPU.
#pragma once

#include <unordered_set>

#include "backends/cuda/context.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/loops/loop.h"
#include "core/arrangement.h"
#include "ops/reduce_mode.h"
#include "passes/scheduler.h"

namespace alnico::cuda {

// What the files in lower/ add their steps to.
class Lowering final : public Scheduler {
 public:
  explicit Lowering(Precision precision = Precision::exact);

  Schedule lower_graph(const Graph& graph, const CompileOptions& options);
  // Its inputs are the call's, with their layouts, apart from host tensors of one number.
  Schedule lower_call(const Call& call, const Types& results);
  // Its inputs are the source and the target, and it has no outputs.
  Schedule lower_copy(const Tensor& target, const Tensor& source);

  // An operand in a dense layout with this order of axes, at an aligned address.
  Operand dense(const Operand& x, const Shape& order);
  Operand row_major(const Operand& x) { return dense(x, axis_range(0, x.layout.rank())); }
  Operand in_channels_last(const Operand& x) { return dense(x, channels_last(x.layout.rank())); }
  // A temporary for an image, which is channels-last too.
  Operand new_image(DType dtype, const Shape& shape) {
    return temporary(Layout::dense(dtype, shape, channels_last(shape.size())));
  }
  // The element, if an operand is one number that the host knows. Kernels take those as arguments.
  std::optional<int64_t> immediate(const Operand& x) const;
  // Zeros, in any shape.
  Operand zeros(DType dtype, const Shape& shape);
  // Whether an elementwise loop made an operand, so that a loop that reads it may fuse with that.
  bool comes_from_loop(const Operand& x) const { return loop_results_.contains(x.buffer); }

  // The same elements before they were cast, if that is how they came to be, and otherwise x.
  Operand before_cast(const Operand& x) const;

  const Precision precision;

  // The RMS norms so far, by the buffers of their results. A product may do one on its way.
  struct RmsNorm {
    Operand x, weight;  // Row-major.
    double eps;
  };
  std::unordered_map<int, RmsNorm> rms_norms;

  // The attentions so far, from which their gradients can start.
  struct Attention {
    Operands inputs;
    const Attrs* attrs;
    Operand result, statistics;
  };
  std::vector<Attention> attentions;
  bool differentiates_attention = false;

 private:
  Step lower_map(Chain chain, const Operand& target, bool replaces_input) override;
  Operand lower_reduction(const Site& site, const Chain& terms, const Shape& shape) override;
  Operands lower_kernel(Site& site) override;
  void finish_steps(Schedule& schedule) override;
  Operand add_tensor(const Tensor& tensor);

  int input_count_ = 0;
  bool fuses_loops_ = false;
  std::unordered_set<int> loop_results_;
  std::unordered_map<int, Operand> cast_sources_;  // By the buffers of results that lie alike.
  // For each buffer, the views that `dense` has copied. A layer and its gradient share those.
  std::unordered_map<int, std::vector<std::pair<Layout, Operand>>> dense_copies_;
};

// How the GPU runs one operation. It sets one of `lower`, `expression` and `reduce`.
struct Implementation {
  // Which calls it takes; all if this is null.
  bool (*accepts)(const Call&) = nullptr;
  // Adds the steps, and gives the results. The site's only clamp is a `low` of 0, which is ReLU.
  Operands (*lower)(Lowering&, Site&) = nullptr;
  // For an elementwise operation: code in terms of a, b and c, in which half types are widened, or
  // of stored_a and so on. Empty code declines the call.
  std::string (*expression)(DType operand, const Attrs&) = nullptr;
  std::optional<ops::Reduce> reduce = {};
  // If data decide the shape of its result: finds that, eagerly, and may replace the operands.
  Shape (*measure)(Call&) = nullptr;
  // If it can apply a product's epilogue: the axis of the result along which a bias varies.
  std::optional<int> (*bias_axis)(const Call&) = nullptr;
};

inline bool is_not_half(const Call& call) { return !is_half(call[0].dtype()); }
inline bool is_narrow_float(const Call& call) {
  return is_half(call[0].dtype()) || call[0].dtype() == DType::float32;
}

// Define one of these as a global constant to register implementations.
struct Registration {
  Registration(std::initializer_list<std::pair<const Op&, Implementation>> entries);
};

const Implementation* find_implementation(const Op& op);
bool is_implemented(const Call& call);

// Cuts an axis in two, the inner of this size.
void split_axis(Operand& x, int axis, int64_t inner);

// Where the buffer of an eager operand starts: at the aligned address below its storage.
int64_t slack_bytes(const Tensor& tensor);

// lower/elementwise.cpp. The first two give the register of the result.
int add_operand(const Lowering& lowering, Loop& loop, const Operand& x);
int add_chain(const Lowering& lowering, Loop& loop, const Chain& chain);
Step map_step(const Lowering& lowering, const Chain& chain, const Operand& target);

// lower/movement.cpp. A copy of x, which is not empty, with a scalar around it and its axes in
// `order`.
Operand add_padded(Lowering& lowering, const Operand& x, const Operand& fill, const Shape& before,
                   const Shape& after, const Shape& order);

// lower/reduction.cpp. It reduces a register along some axes, which the result keeps with length 1.
// `order` is that of the terms in memory.
Operand add_reduction(Lowering& lowering, Loop loop, int term, ops::Reduce reduce,
                      const Shape& axes, const Shape& order);
// Its name in kernels/combine.cuh, and an expression of the value that changes nothing.
const char* combiner(ops::Reduce reduce);
std::string identity(ops::Reduce reduce, DType dtype);

}  // namespace alnico::cuda
