// Softmax, norms and rotary embeddings.
#include <bit>

#include "backends/cuda/loops/tiling.h"
#include "backends/cuda/writer.h"
#include "ops/activation.h"
#include "ops/decoding.h"
#include "ops/normalization.h"
#include "ops/norms.h"

namespace alnico::cuda {
namespace {

// A layer that normalises each row, as one loop. So an eager call is one launch, and in a graph it
// fuses with its neighbours. It computes in float32.
class RowLoop {
 public:
  RowLoop(Lowering& lowering, const Site& site)
      : lowering_(lowering), site_(site), loop_(site.results[0].shape) {
    loop_.columns =
        element_count(loop_.shape.slice(site.attrs["axis"].integer(), loop_.shape.size()));
  }

  int input() {
    const Operand& x = site_.inputs[0];
    const bool has_rows = x.layout.strides.back() == 1;
    return compute("a", {add_operand(lowering_, loop_, has_rows ? x : lowering_.row_major(x))});
  }
  int compute(std::string code, SmallVector<int, 3> operands) {
    return loop_.compute(DType::float32, std::move(code), std::move(operands));
  }
  int total(ops::Reduce reduce, int term) {
    return loop_.add({Loop::Register::Kind::row_total, DType::float32, combiner(reduce), {term}});
  }
  int mean(int term) {
    return compute("a / b", {total(ops::Reduce::sum, term), number(loop_.columns)});
  }
  int inverse_deviation(int variance) {
    return compute("1 / sqrt(a + b)", {variance, number(site_.attrs["eps"].real())});
  }

  // Applies the weight and the bias, as far as the call has them, and adds the step.
  Operands finish(int y) {
    for (size_t i = 1; i < site_.inputs.size(); ++i)
      y = compute(i == 1 ? "a * b" : "a + b", {y, add_operand(lowering_, loop_, site_.inputs[i])});
    const Operand out = lowering_.temporary(site_.results[0]);
    loop_.store(loop_.compute(out.layout.dtype, "a", {y}), out);
    loop_.arrange(axis_range(0, loop_.shape.size()));
    Step step = loop_step(std::move(loop_));
    step.is_optional = true;
    lowering_.add(std::move(step));
    return {out};
  }

 private:
  int number(float value) {
    return loop_.immediate(DType::float32, std::bit_cast<uint32_t>(value));
  }

  Lowering& lowering_;
  const Site& site_;
  Loop loop_;
};

Operands lower_softmax(Lowering& lowering, Site& site) {
  RowLoop rows(lowering, site);
  const int x = rows.input();
  const int term = rows.compute(is_half(site.results[0].dtype) ? "__expf(a - b)" : "exp(a - b)",
                                {x, rows.total(ops::Reduce::max, x)});
  const int factor = rows.compute("1 / a", {rows.total(ops::Reduce::sum, term)});
  return rows.finish(rows.compute("a * b", {term, factor}));
}

// The second pass also finds the error of the first mean, so that a constant row gives exact zeros.
Operands lower_layer_norm(Lowering& lowering, Site& site) {
  RowLoop rows(lowering, site);
  const int x = rows.input(), centered = rows.compute("a - b", {x, rows.mean(x)});
  const int error = rows.mean(centered), power = rows.mean(rows.compute("a * a", {centered}));
  const int factor = rows.inverse_deviation(rows.compute("larger(a - b * b, 0.f)", {power, error}));
  return rows.finish(rows.compute("(a - b) * c", {centered, error, factor}));
}

Operands lower_rms_norm(Lowering& lowering, Site& site) {
  for (Operand& input : site.inputs) input = lowering.row_major(input);
  RowLoop rows(lowering, site);
  const int x = rows.input();
  const int factor = rows.inverse_deviation(rows.mean(rows.compute("a * a", {x})));
  const Operands results = rows.finish(rows.compute("a * b", {x, factor}));
  if (site.inputs.size() > 1)
    lowering.rms_norms[results[0].buffer] = {site.inputs[0], site.inputs[1],
                                             site.attrs["eps"].real()};
  return results;
}

// One loop, in which the two members of each pair of features have an axis of their own.
Operands lower_rotary_embedding(Lowering& lowering, Site& site) {
  const Operand& x = site.inputs[0];
  const Shape& shape = x.layout.shape;
  const DType dtype = x.layout.dtype;
  const int last = shape.size() - 1;
  const Operand out =
      lowering.temporary(Layout::dense(dtype, shape, order_with_rows(x.layout, shape.size())));
  const int64_t size = site.attrs["size"].integer(), pairs = size / 2;
  const auto rest = [&](const Operand& whole) {
    return whole.with(whole.layout.sliced(last, size, shape[last] - size));
  };
  lowering.add_copy(rest(out), rest(x));
  if (size == 0) return {out};

  const bool is_interleaved = site.attrs["interleaved"].flag();
  const int member_axis = last + is_interleaved;
  // A table with an entry for each pair serves both members.
  const auto in_pairs = [&](Operand whole) {
    const int members = whole.layout.shape[last] == pairs ? 1 : 2;
    whole.layout.shape[last] = members * pairs;
    split_axis(whole, last, is_interleaved ? members : pairs);
    return whole;
  };
  const Operand own = in_pairs(x), partner = own.with(own.layout.sliced(member_axis, 1, 2, -1));

  // Models often make their tables by transposing, and a row would then lie all over memory.
  const auto with_rows = [&](const Operand& table) {
    if (table.layout.strides[last] <= 1) return table;
    const Operand distinct = lowering.row_major(table.with(table.layout.without_repeats()));
    return distinct.with(distinct.layout.broadcast_to(table.layout.shape));
  };
  Loop loop(own.layout.shape);
  const auto product = [&](const Operand& features, const Operand& table) {
    return loop.compute(promote(dtype, DType::float32), "a * b",
                        {add_operand(lowering, loop, features),
                         add_operand(lowering, loop, in_pairs(with_rows(table)))});
  };
  const int rotated = loop.compute(
      dtype, "c ? a + b : a - b",
      {product(own, site.inputs[1]), product(partner, site.inputs[2]), loop.position(member_axis)});
  lowering.add(map_step(std::move(loop), rotated, in_pairs(out)));
  return {out};
}

// Longer rows are decomposed, and several blocks may then share each.
bool accepts_norm(const Call& call) {
  const Dims row = call[0].shape().slice(call.attr("axis").integer(), call[0].rank());
  return is_narrow_float(call) && !surely_less(kLongestRowOfOneBlock, product(row)) &&
         std::all_of(call.inputs.begin() + 1, call.inputs.end(),
                     [&](const Value& v) { return v.shape() == row; });
}

bool accepts_softmax(const Call& call) {
  return call.attr("axis").integer() == call[0].rank() - 1 && accepts_norm(call);
}

bool accepts_rotary_embedding(const Call& call) { return call[0].rank() < kMaxRank; }

const Registration layers_operations = {
    {ops::softmax, {.accepts = accepts_softmax, .lower = lower_softmax}},
    {ops::layer_norm, {.accepts = accepts_norm, .lower = lower_layer_norm}},
    {ops::rms_norm, {.accepts = accepts_norm, .lower = lower_rms_norm}},
    {ops::rotary_embedding, {.accepts = accepts_rotary_embedding, .lower = lower_rotary_embedding}},
};

}  // namespace
}  // namespace alnico::cuda
