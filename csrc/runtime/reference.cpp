#include "runtime/reference.h"

#include <ranges>

#include "core/device_memory.h"
#include "ir/builtin.h"
#include "ir/observer.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/shape.h"
#include "runtime/devices.h"

namespace alnico {
namespace {

// The last of the views that lead from a base. Each refers to the one before, so that a long chain
// of views costs the same at every link.
struct ViewStep {
  mutable std::shared_ptr<const ViewStep> previous;
  const Op* op;
  Attrs attrs;
  Dims shape;
  // What `simulate` gives up to here, once it is asked for.
  mutable std::optional<std::optional<Layout>> layout = {};

  // In a loop, since a recursion as deep as the chain could overflow the stack.
  ~ViewStep() {
    while (previous.use_count() == 1) previous = std::exchange(previous->previous, nullptr);
  }
};
using ViewChain = std::shared_ptr<const ViewStep>;
using ViewSteps = std::span<const ViewStep* const>;

// From the base on.
std::vector<const ViewStep*> steps_of(const ViewChain& chain) {
  std::vector<const ViewStep*> steps;
  for (const ViewStep* step = chain.get(); step; step = step->previous.get()) steps.push_back(step);
  std::ranges::reverse(steps);
  return steps;
}

Value follow(Value x, ViewSteps steps) {
  for (const ViewStep* step : steps) x = (*step->op)({x}, step->attrs);
  return x;
}

// Unknown sizes stand in as a number with many divisors.
Bindings stand_ins(const Type& base, const ViewStep* step) {
  const int64_t typical = base.rank() <= 5 ? 840 : 12;  // The product must not overflow.
  Bindings sizes;
  const auto stand_in = [&](const Dim& symbol) { sizes.bind(symbol, typical); };
  for (const Dim& size : base.shape) size.for_each_symbol(stand_in);
  if (!step) return sizes;
  step->attrs.for_each_symbol(stand_in);
  for (const Dim& size : step->shape) size.for_each_symbol(stand_in);
  return sizes;
}

std::optional<Layout> simulate_step(const Type& base, Layout layout, const ViewStep& step) {
  Bindings sizes = stand_ins(base, &step);
  Attrs attrs = step.attrs;
  attrs.substitute(sizes);
  const Shape shape = to_shape(sizes.substitute(step.shape));
  if (step.op == &ops::reshape && element_count(shape) != layout.size()) {
    if (!layout.is_contiguous()) return std::nullopt;
    layout = Layout::contiguous(base.dtype, shape);
  }
  return step.op->view(layout, attrs, shape);
}

// The layout that the views would have eagerly, over a row-major base; nothing if one would be a
// copy.
std::optional<Layout> simulate(const Type& base, const ViewChain& chain) try {
  std::vector<const ViewStep*> pending;
  const ViewStep* known = chain.get();
  for (; known && !known->layout; known = known->previous.get()) pending.push_back(known);
  std::optional<Layout> layout =
      known ? *known->layout
            : Layout::contiguous(base.dtype,
                                 to_shape(stand_ins(base, nullptr).substitute(base.shape)));
  for (const ViewStep* step : pending | std::views::reverse) {
    if (layout) layout = simulate_step(base, *layout, *step);
    step->layout.emplace(layout);
  }
  return layout;
} catch (const Error&) {  // The stand-ins overflowed, or made a divisor zero.
  return std::nullopt;
}

bool has_inverse(const ViewStep* step) {
  const Op* op = step->op;
  return op == &ops::reshape || op == &ops::slice || op == &ops::permute_dims || op == &ops::pick;
}

// The value of x once one view of it, which has an inverse, holds `content`.
Value written_through(const Value& x, const ViewStep& step, const Value& content) {
  if (step.op == &ops::reshape) return ops::reshape({content}, {{"shape", x.shape()}});
  if (step.op == &ops::slice) return ops::slice_scatter({x, content}, step.attrs);
  if (step.op == &ops::permute_dims) {
    const Shape inverse = ops::inverse_order(step.attrs["axes"].integers());
    return ops::permute_dims({content}, {{"axes", inverse}});
  }
  const Attr& axis = step.attrs["axis"];
  const Value index = ops::full({step.attrs["index"].dim()}, {{"shape", 1}});
  return ops::index_reduce({x, index, ops::expand_dims({content}, {{"axes", axis}})},
                           {{"axis", axis}});
}

// The same for any views, which are undone by seeing where they take each element from.
Value scattered_through(const Value& x, ViewSteps steps, const Value& content) {
  const Value flat = ops::flatten(x);
  const Value origins =
      follow(ops::reshape({ops::positions_along(flat, 0)}, {{"shape", x.shape()}}), steps);
  const Value result =
      ops::scatter({flat, ops::flatten(origins), ops::flatten(content)}, {{"axis", 0}});
  return ops::reshape({result}, {{"shape", x.shape()}});
}

// The value of a base once the view that `steps` lead to holds `content`.
Value written(const Value& base, ViewSteps steps, Value content) {
  const size_t invertible = std::ranges::find_if_not(steps, has_inverse) - steps.begin();
  std::vector<Value> views = {base};
  for (size_t i = 0; i < invertible; ++i) views.push_back(follow(views[i], steps.subspan(i, 1)));
  if (invertible < steps.size())
    content = scattered_through(views.back(), steps.subspan(invertible), content);
  for (size_t i = invertible; i-- > 0;) content = written_through(views[i], *steps[i], content);
  return content;
}

void require_distinct_elements(const Layout& layout) {
  if (layout.size() > 0 && layout.without_repeats().shape != layout.shape) {
    fail(ErrorKind::value, "cannot write to a broadcast view, which repeats its elements");
  }
}

void require_writable(const Tensor& target) {
  if (current_scope()) {
    fail(ErrorKind::value,
         "cannot write to a captured tensor while tracing, because the graph would ",
         "not repeat the write; pass it as an argument, or write to al.asarray(x, copy=True)");
  }
  if (target.storage()->access != Access::writable)
    fail(ErrorKind::value, "cannot write to a read-only tensor");
  require_distinct_elements(target.layout());
}

void write_eagerly(const Tensor& target, const Value& source) {
  require_writable(target);
  Tensor elements = ops::conform(source.variable() ? source.variable()->read() : source,
                                 {target.dtype(), to_dims(target.shape())})
                        .tensor();
  if (elements == target) return;
  if (may_overlap(elements, target)) elements = elements.frozen();
  copy(target, elements);
}

// Runs a call straight over `target`, one of its operands, if that gives what a copy would.
bool try_in_place(Call call, const Value& target) {
  if (eager_observer()) return false;
  const Tensor& tensor = target.tensor();
  for (Value& input : call.inputs) {
    if (input.variable()) input = input.variable()->read();
    if (!input.is_literal() && !is_host(input.tensor()) && is_host(tensor)) return false;
  }
  try {
    if (call.op->infer(call)[0] != target.type()) return false;
  } catch (Error& error) {
    error.add_context(call.op->name);
    throw;
  }
  // An elementwise operation may read the target again, since it reads each element before writing.
  const auto is_at_risk = [&](const Value& input) {
    return may_overlap(input.tensor(), tensor) &&
           !(call.op->elementwise && input.tensor() == tensor);
  };
  if (std::ranges::count_if(call.inputs, is_at_risk) > (call.op->elementwise ? 0 : 1)) return false;
  return backend_for(tensor.device()).evaluate_in_place(call, tensor);
}

}  // namespace

struct Reference::Trace {
  struct Base {
    Value value;
    int writes = 0;
    bool is_read_only = false;
  };
  std::shared_ptr<Base> base;
  ViewChain steps;
  Value original;
  int writes_seen = 0;
};

Reference::Reference(Value value) : value_(std::move(value)) {
  if (value_.is_traced()) {
    trace_ = std::make_shared<Trace>(
        Trace{std::make_shared<Trace::Base>(Trace::Base{value_}), {}, value_});
  } else if (!value_.variable() && (birthplace_ = current_scope())) {
    value_ = Value(value_.tensor());  // So that the storage counts each of its references.
  }
}

const Value& Reference::original() const { return trace_ ? trace_->original : value_; }
bool Reference::was_written() const { return trace_ && trace_->base->writes > 0; }

bool Reference::is_snapshot() const {
  if (trace_) return trace_->base->is_read_only;
  return value_.tensor() && value_.tensor().storage()->access == Access::frozen;
}

void Reference::refresh() const {
  if (trace_->writes_seen == trace_->base->writes) return;
  value_ = follow(trace_->base->value, steps_of(trace_->steps));
  trace_->writes_seen = trace_->base->writes;
}

Reference Reference::derive(Value result) const {
  Reference derived(std::move(result));
  if (!derived.trace_) return derived;
  if (!trace_ || derived.value_.graph() != value_.graph()) {
    // Eagerly, a view of a variable is read-only. In a body, so is one of a tensor from outside.
    const Value& view = derived.value_;
    derived.trace_->base->is_read_only = (value_.variable() || view.graph()->is_region()) &&
                                         view.graph()->producer(view.id()).op->view;
    return derived;
  }

  const Graph& graph = *value_.graph();
  SmallVector<ValueId, 4> views;  // The last one first.
  for (ValueId id = derived.value_.id(); id != value_.id(); id = graph.producer(id).inputs[0]) {
    if (!graph.producer(id).op->view) return derived;
    views.push_back(id);
  }
  ViewChain steps = trace_->steps;
  bool may_copy = false;
  for (ValueId id : views | std::views::reverse) {
    const Node& node = graph.producer(id);
    steps = ViewChain(new ViewStep{steps, node.op, node.attrs, graph.type(id).shape});
    may_copy |= node.is(ops::reshape);
  }
  if (may_copy && steps->previous && !simulate(trace_->base->value.type(), steps)) return derived;
  *derived.trace_ = {trace_->base, std::move(steps), derived.value_, trace_->writes_seen};
  return derived;
}

bool Reference::shares_base(const Reference& other) const {
  if (trace_ || other.trace_) return trace_ && other.trace_ && trace_->base == other.trace_->base;
  if (value_.variable() || other.value_.variable())
    return value_.variable() == other.value_.variable();
  return value_.tensor().storage() == other.value_.tensor().storage();
}

bool Reference::same_view(const Reference& other) const {
  const auto is_same = [](const ViewStep* a, const ViewStep* b) {
    return a->op == b->op && a->attrs == b->attrs;
  };
  return trace_ && shares_base(other) &&
         std::ranges::equal(steps_of(trace_->steps), steps_of(other.trace_->steps), is_same);
}

void Reference::prepare_write() {
  if (value_.variable()) fail(ErrorKind::type, "a variable changes only by assignment");
  if (trace_ || !birthplace_ || birthplace_ != current_scope()) return;
  if (value_.tensor().storage().use_count() > 1) return;
  *this = Reference(ops::constant({}, {{"value", value_.tensor()}}));
}

void Reference::assign(const Value& source) {
  if (!trace_) return write_eagerly(value_.tensor(), source);
  Graph& graph = *value_.graph();
  auto& [base, writes, is_read_only] = *trace_->base;
  if (is_read_only || &builder_for({value_}) != &graph) {
    fail(ErrorKind::value,
         "cannot write to a view of a variable, or inside a body to a tensor from outside it");
  }
  const Scope inside(graph);
  if (const auto layout = simulate(base.type(), trace_->steps)) require_distinct_elements(*layout);
  base = written(base, steps_of(trace_->steps), graph.adopt(ops::conform(source, value_.type())));
  ++writes;
}

void Reference::assign(const ops::Selection& selection, const Value& source) {
  if (!trace_) require_writable(value_.tensor());
  const auto write = selection.write(source);
  const bool is_direct = !trace_ && write.target.tensor().storage() == value_.tensor().storage();
  if (!is_direct || !try_in_place(write.call, write.target)) assign(selection.after(write));
}

void Reference::update(const Op& op, const Value& operand) {
  if (!trace_) {
    require_writable(value_.tensor());
    if (try_in_place({&op, {value_, operand}}, value_)) return;
  }
  const Value result = op({value(), operand});
  if (promote_literal(value_.dtype(), result.dtype()) != value_.dtype()) {
    fail(ErrorKind::type, op.name, ": cannot store a result of type ", result.dtype(),
         " in place in a tensor of type ", value_.dtype());
  }
  if (ops::shapes_differ(result.shape(), value_.shape())) {
    fail(ErrorKind::value, op.name, ": cannot store a result of shape ", result.shape(),
         " in place in a tensor of shape ", value_.shape());
  }
  assign(result);
}

}  // namespace alnico
