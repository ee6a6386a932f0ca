// A graph, or one call, as a list of launches over numbered buffers. Making one needs no GPU.
#pragma once

#include <functional>

#include "backends/cuda/context.h"
#include "core/arrangement.h"
#include "ir/backend.h"
#include "ops/reduce_mode.h"
#include "passes/placement.h"

namespace alnico::cuda {

// The start of every buffer is a multiple of this.
inline constexpr int kBufferAlignment = 16;

struct Step {
  std::vector<Operand> inputs, outputs;
  std::string name = {};
  double flops = 0;

  // A generated kernel, whose one argument holds the operands, the fault and the numbers.
  std::string source = {};
  std::vector<int64_t> numbers = {};
  int64_t blocks = 0;
  int threads = 0;
  bool may_fault = false;
  int64_t rounds = 1;  // It is launched this often, and its last number counts the launches.
  // Or else a call of a library, with the first element of each operand. Its first call is never
  // captured, so it may set itself up there. It works on `stream`, with the memory of `owner`.
  std::function<void(Stream& owner, Handle stream, std::span<void* const> operands)> call = {};
};

// It refers to the storage of constants.
struct Schedule {
  std::vector<BufferInfo> buffers;
  std::vector<Step> steps;
  std::vector<Operand> outputs;
};

// Elementwise operations in a row. Registers number the inputs and then the results.
struct Chain {
  struct Instruction {
    const Op* op;
    const Attrs* attrs;
    DType dtype;
    SmallVector<int, 3> operands;
  };
  std::vector<Operand> inputs;
  std::vector<Instruction> instructions = {};

  DType dtype() const {
    return instructions.empty() ? inputs[0].layout.dtype : instructions.back().dtype;
  }
};

// One operation to lower.
struct Site {
  std::vector<Operand> inputs;
  const Attrs& attrs;
  std::vector<Layout> results;  // Row-major. A rule may lay them out otherwise.

  // What follows a product, in this order. A rule resets what it has not applied.
  std::optional<Operand> bias = {}, residual = {};
  bool relu = false;
};

// What a rule adds its steps to.
class Lowering : protected Placer {
 public:
  using Placer::temporary;

  void add(Step step);
  Operand copied(const Operand& source, const Layout& layout) final;
  // An operand in a dense layout with this order of axes, at an aligned address.
  Operand dense(const Operand& x, const Shape& order);
  Operand row_major(const Operand& x) { return dense(x, axis_range(0, x.layout.rank())); }
  // The element, if an operand is one number that the host knows. Kernels take those as arguments.
  std::optional<int64_t> immediate(const Operand& x) const;
  // Zeros, in any shape.
  Operand zeros(DType dtype, const Shape& shape);
  int64_t buffer_bytes(const Operand& x) const { return buffers_[x.buffer].bytes; }

  Precision precision = Precision::exact;

 protected:
  std::vector<Step> steps_;
  std::string name_ = "copy";  // For the steps that come next.
};

struct Rule {
  // Which calls it takes; all if this is null.
  bool (*accepts)(const Call&) = nullptr;
  // It gives the results, each a new temporary.
  std::vector<Operand> (*lower)(Lowering&, Site&) = nullptr;
  // Or else, for an elementwise operation: code in terms of a, b and c, in which half types are
  // widened, or of stored_a and so on. Empty code declines the call.
  std::string (*expression)(DType operand, const Attrs&) = nullptr;
  // Or else, for a reduction: code that combines a and b, and its identity in the type T.
  const char *combine = nullptr, *identity = nullptr;
  // If data decide the shape of its result: finds that, eagerly, and may replace the operands.
  Shape (*measure)(Call&) = nullptr;
  // If it can apply what follows a product: the axis of the result along which a bias varies.
  std::optional<int> (*bias_axis)(const Call&) = nullptr;
};

inline bool is_not_half(const Call& call) { return !is_half(call[0].dtype()); }

// Define one of these as a global constant to register rules.
struct Registration {
  Registration(std::initializer_list<std::pair<const Op&, Rule>> rules);
};

const Rule* find_rule(const Op& op);
bool has_rule(const Call& call);

Schedule schedule_graph(const Graph& graph, const CompileOptions& options);
// Where the buffer of an eager operand starts: at the aligned address below its storage.
int64_t slack_bytes(const Tensor& tensor);
// Its inputs are the call's, with their layouts, apart from host tensors of one number.
Schedule schedule_call(const Call& call, const Types& results);
// Its inputs are the source and the target, and it has no outputs.
Schedule schedule_copy(const Tensor& target, const Tensor& source);

// lower/elementwise.cpp and lower/reduction.cpp
void add_map(Lowering& lowering, const Chain& chain, const Operand& target);
inline void add_copy(Lowering& lowering, const Operand& target, const Operand& source) {
  add_map(lowering, {{source}}, target);
}
// Code that combines a and b for a `reduce` attribute. Of equal extremes it keeps a.
const char* combination(ops::Reduce reduce);
Operand add_reduction(Lowering& lowering, const Rule& rule, const Chain& chain, const Shape& shape,
                      const Shape& axes, const Shape& result);

}  // namespace alnico::cuda
