#include "runtime/reference.h"

#include "core/device_memory.h"
#include "ir/builtin.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/shape.h"
#include "runtime/devices.h"

namespace alnico {
namespace {

struct ViewStep {
  const Op* op;
  Attrs attrs;
  Dims shape;

  bool operator==(const ViewStep&) const = default;
};
using ViewSteps = std::span<const ViewStep>;

Value follow(Value x, ViewSteps steps) {
  for (const ViewStep& step : steps) x = (*step.op)({x}, step.attrs);
  return x;
}

// The layout that the views would have eagerly, over a row-major base; nothing if one would be a
// copy. Unknown sizes stand in as a number with many divisors.
std::optional<Layout> simulate(const Type& base, ViewSteps steps) try {
  const int64_t typical = base.rank() <= 5 ? 840 : 12;  // The product must not overflow.
  Bindings sizes;
  const auto stand_in = [&](const Dim& symbol) { sizes.bind(symbol, typical); };
  for (const Dim& size : base.shape) size.for_each_symbol(stand_in);
  std::optional layout = Layout::contiguous(base.dtype, to_shape(sizes.substitute(base.shape)));
  for (ViewStep step : steps) {
    step.attrs.for_each_symbol(stand_in);
    step.attrs.substitute(sizes);
    const Shape shape = to_shape(sizes.substitute(step.shape));
    if (step.op == &ops::reshape && element_count(shape) != layout->size()) {
      if (!layout->is_contiguous()) return std::nullopt;
      layout = Layout::contiguous(base.dtype, shape);
    }
    layout = step.op->view(*layout, step.attrs, shape);
    if (!layout) break;
  }
  return layout;
} catch (const Error&) {  // The stand-ins overflowed, or made a divisor zero.
  return std::nullopt;
}

// The value of x once the view that `steps` lead to holds `content`.
Value written(const Value& x, ViewSteps steps, const Value& content) {
  if (steps.empty()) return content;
  const auto& [op, attrs, shape] = steps[0];
  const auto inner = [&] { return written(follow(x, steps.first(1)), steps.subspan(1), content); };
  if (op == &ops::reshape) return ops::reshape({inner()}, {{"shape", x.shape()}});
  if (op == &ops::slice) return ops::slice_scatter({x, inner()}, attrs);
  if (op == &ops::permute_dims) {
    return ops::permute_dims({inner()}, {{"axes", ops::inverse_order(attrs["axes"].integers())}});
  }
  if (op == &ops::pick) {
    const Attr& axis = attrs["axis"];
    const Value index = ops::full({attrs["index"].dim()}, {{"shape", 1}});
    return ops::index_reduce({x, index, ops::expand_dims({inner()}, {{"axes", axis}})},
                             {{"axis", axis}});
  }
  // Any other view is undone by seeing where it takes each element from.
  const Value flat = ops::flatten(x);
  const Value origins =
      follow(ops::reshape({ops::positions_along(flat, 0)}, {{"shape", x.shape()}}), steps);
  const Value result =
      ops::scatter({flat, ops::flatten(origins), ops::flatten(content)}, {{"axis", 0}});
  return ops::reshape({result}, {{"shape", x.shape()}});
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
  std::vector<ViewStep> steps;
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
  value_ = follow(trace_->base->value, trace_->steps);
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
  std::vector<ViewStep> steps = trace_->steps;
  bool may_copy = false;
  for (ValueId id = derived.value_.id(); id != value_.id(); id = graph.producer(id).inputs[0]) {
    const Node& node = graph.producer(id);
    if (!node.op->view) return derived;
    steps.insert(steps.begin() + trace_->steps.size(), {node.op, node.attrs, graph.type(id).shape});
    may_copy |= node.is(ops::reshape);
  }
  if (may_copy && steps.size() > 1 && !simulate(trace_->base->value.type(), steps)) return derived;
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
  return trace_ && shares_base(other) && trace_->steps == other.trace_->steps;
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
  base = written(base, trace_->steps, graph.adopt(ops::conform(source, value_.type())));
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
