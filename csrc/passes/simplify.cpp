#include "passes/simplify.h"

#include "ir/builtin.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/normalization.h"
#include "ops/padding.h"
#include "ops/shape.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

Value value_of(const Match& match, const Value& sibling) { return {sibling.graph(), match.id}; }

// A convolution pads with zeros by itself.
void absorb_padding(Call& conv) {
  const Match x = Match::of(conv[0]);
  if (!x.is(ops::pad) || x[1].scalar() != 0.0) return;
  const Dims &before = x.attr("before").dims(), &after = x.attr("after").dims();
  if (before.slice(0, 2) != Dims{0, 0} || after.slice(0, 2) != Dims{0, 0}) return;
  Dims pads = conv.attr("pads").dims();
  for (int i = 0, axes = pads.size() / 2; i < axes; ++i) {
    pads[i] = pads[i] + before[i + 2];
    pads[i + axes] = pads[i + axes] + after[i + 2];
  }
  conv.attrs.set("pads", pads);
  conv.inputs[0] = value_of(x[0], conv[0]);
}

// The sum of the gradients of slices that do not overlap, such as those of a split, is one write.
void merge_parts(Call& call) {
  const Match a = Match::of(call[0]), b = Match::of(call[1]);
  if (!a.is(ops::interleave) || !b.is(ops::interleave) || a.type() != b.type() ||
      a.attr("steps").dims() != Dims(a.type().rank(), 1) || !(b.attr("steps") == a.attr("steps")) ||
      b.node().inputs.size() != 1)
    return;
  const int rank = a.type().rank();
  const Dims &starts = a.attr("starts").dims(), &added = b.attr("starts").dims();
  Call merged = a.graph->call(a.node());
  for (int part = 0; part < merged.inputs.size(); ++part) {
    bool is_apart = false;
    for (int axis = 0; axis < rank; ++axis) {
      const Dim& start = starts[part * rank + axis];
      is_apart |= surely_less(start + merged[part].size(axis) - 1, added[axis]) ||
                  surely_less(added[axis] + b[0].type().shape[axis] - 1, start);
    }
    if (!is_apart) return;
  }
  Dims all = starts;
  all.append(added);
  merged.attrs.set("starts", all);
  merged.inputs.push_back(value_of(b[0], call[0]));
  call = merged;
}

// Rewrites a call into a cheaper one that gives the same values.
void reduce_strength(Call& call) {
  if (call.inputs.empty()) return;
  const Match x = Match::of(call[0]);
  if (call.op == &ops::reshape && x.is(ops::reshape)) {
    call.inputs[0] = value_of(x[0], call[0]);
  } else if (call.op == &ops::permute_dims && x.is(ops::permute_dims)) {
    call.attrs.set("axes", select(x.attr("axes").integers(), call.attr("axes").integers()));
    call.inputs[0] = value_of(x[0], call[0]);
  } else if (call.op == &ops::pow && Match::of(call[1]).scalar() == 2.0 &&
             call[1].rank() <= call[0].rank()) {
    call = {&ops::multiply, {call[0], call[0]}};
  } else if (call.op == &ops::conv) {
    absorb_padding(call);
  } else if (call.op == &ops::add) {
    merge_parts(call);
  }
}

// Expanding a batch norm of a half type would only widen it.
Value scale_and_shift(Call norm) {
  const DType dtype = norm[0].dtype();
  for (Value& input : norm.inputs) input = at_least_float32(input);
  return cast(ops::batch_norm.decompose(norm)[0], dtype);
}

// Whether a call gives its first operand back.
bool is_identity(const Call& call) {
  const Op* op = call.op;
  if (op == &ops::copy || op == &ops::stop_gradient || op == &ops::depends) return true;
  if (op == &ops::concat) return call.inputs.size() == 1;
  if (op == &ops::astype) return call.attr("dtype").dtype() == call[0].dtype();
  if (op == &ops::reshape || op == &ops::broadcast_to)
    return call.attr("shape").dims() == call[0].shape();
  if (op == &ops::pad || op == &ops::extend) {
    const Dims none(call[0].rank());
    return call.attr("before").dims() == none && call.attr("after").dims() == none;
  }
  if (op == &ops::permute_dims) return std::ranges::is_sorted(call.attr("axes").integers());
  if (op == &ops::multiply || op == &ops::divide) {
    return Match::of(call[1]).scalar() == 1.0 && call[1].rank() <= call[0].rank();
  }
  return false;
}

}  // namespace

Simplifier::Key::Key(const Call& call) : op(call.op), attrs(call.attrs), regions(call.regions) {
  for (const Value& input : call.inputs) inputs.push_back(input.id());
  hash = hash_numbers(hash_combine(std::hash<const Op*>()(op), attrs.hash()), inputs);
}

const Values* Simplifier::find(const Key& key) const {
  for (size_t i = key.hash;; ++i) {
    const auto [hash, entry] = slots_[i & (slots_.size() - 1)];
    if (entry < 0) return nullptr;
    if (hash == key.hash && entries_[entry].key == key) return &entries_[entry].results;
  }
}

void Simplifier::add(Key key, const Values& results) {
  const auto place = [&](Slot slot) {
    size_t i = slot.hash;
    while (slots_[i &= slots_.size() - 1].entry >= 0) ++i;
    slots_[i] = slot;
  };
  if (2 * entries_.size() == slots_.size()) {
    for (Slot slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.entry >= 0) place(slot);
    }
  }
  place({key.hash, static_cast<int>(entries_.size())});
  entries_.push_back({std::move(key), results});
}

Values Simplifier::operator()(Call call, FunctionRef<Values(Call)> emit) {
  reduce_strength(call);
  if (is_identity(call)) return {call[0]};
  Key key(call);
  if (const Values* known = find(key)) return *known;
  // A concatenation that adds one part to an earlier one builds on it, and so can share its memory.
  if (call.op == &ops::concat && call.inputs.size() > 2) {
    Call shorter = call;
    shorter.inputs.pop_back();
    if (const Values* start = find(Key(shorter))) call.inputs = {(*start)[0], call.inputs.back()};
  }
  Values results = emit(std::move(call));
  add(std::move(key), results);
  return results;
}

GraphPtr simplify(const Graph& graph) {
  Simplifier simplifier;
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    if (node.is(ops::constant)) return {};  // A graph shares equal constants by itself.
    // With given statistics it is a scale and a shift, which other rules fold and fuse.
    if (node.is(ops::batch_norm)) return {as_node(scale_and_shift(rewriter.translate(node)))};
    return simplifier(rewriter.translate(node), [](Call call) { return emit(std::move(call)); });
  });
}

}  // namespace alnico
