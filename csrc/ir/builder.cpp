#include "ir/builder.h"

#include <atomic>
#include <functional>

#include "ir/graph.h"
#include "ir/observer.h"
#include "ir/origin.h"

namespace alnico {
namespace {

Builder* eager = nullptr;
std::atomic<EagerObserver> observer = nullptr;
thread_local Builder* scope = nullptr;

Attr coerce(const AttrSpec& spec, const Attr& value) {
  using enum Attr::Kind;
  if (spec.kind == enumeration && (value.kind() == text || value.kind() == enumeration))
    return find_enum_value(spec, value);
  if (value.kind() == spec.kind) return value;
  if (value.is_none() && spec.fallback) return *spec.fallback;
  if (value.kind() == integer && spec.kind == integers) return Dims{value.dim()};
  if (value.kind() == integer && spec.kind == real) return static_cast<double>(value.integer());
  fail(ErrorKind::type, "expected ", spec.kind, " for '", spec.name, "', got ", value.kind());
}

// Puts the attributes in the record's order, with its defaults.
Attrs complete(const Op& op, const Attrs& given) {
  for (const auto& entry : given) op.attribute(entry.name);
  Attrs attrs;
  for (const AttrSpec& spec : op.attributes) {
    const bool defaulted = spec.fallback && !given.find(spec.name);
    attrs.set(spec.name, defaulted ? *spec.fallback : coerce(spec, given[spec.name]));
  }
  return attrs;
}

void check_result(const Type& type) {
  // Decompositions of the highest-ranked tensors need room for axes of their own.
  if (type.rank() > 2 * kMaxRank)
    fail(ErrorKind::value, "a result of rank ", type.rank(), " is too large");
  int64_t bytes = size_of(type.dtype);
  for (const Dim& size : type.shape) {
    if (!size.known()) continue;
    if (size.value() < 0) fail(ErrorKind::value, "shape ", type.shape, " has a negative size");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size.value(), 1), &bytes)) {
      fail(ErrorKind::value, "shape ", type.shape, " is too large");
    }
  }
}

// x; name, shape. Checks a value of unknown sizes against a variable, once they are known.
const Op assigned_to({
    .name = "assigned_to",
    .inputs = {1},
    .attributes = {{"name", Attr::Kind::text}, {"shape", Attr::Kind::integers}},
    .infer = [](Call& call) -> Types {
      const Dims& shape = call.attr("shape").dims();
      if (!std::ranges::equal(call[0].shape(), shape, std::not_fn(surely_differ))) {
        fail(ErrorKind::value, "variable '", call.attr("name").text(), "': expected shape ", shape,
             ", got ", call[0].shape());
      }
      return {{call[0].dtype(), shape}};
    },
    .view = [](const Layout& x, const Attrs&, const Shape&) { return std::optional(x); },
    .gradient = [](const Backward& b) { return b.cotangents; },
    .is_public = true,
});

// The origin marks the calls that follow as parts of this one.
Values emit_observed(const Call& call, EagerObserver observe) {
  const OriginScope outermost(origin_here(call.op->name));
  const Values results = emit(call);
  if (std::ranges::none_of(results, &Value::is_traced)) observe(call, results);
  return results;
}

}  // namespace

bool Builder::is_region() const { return false; }

Builder& builder_for(const Values& operands, const Attrs& attrs) {
  if (scope && scope->is_region()) return *scope;
  bool has_tensor = false, has_unknown = false;
  Builder* fallback = eager;
  for (const Value& operand : operands) {
    if (operand.is_traced()) return *operand.graph();
    has_tensor |= !operand.is_literal();
    has_unknown |= !operand.tensor();
    if (!operand.variable()) continue;
    if (const auto home = operand.variable()->home.lock()) fallback = home.get();
  }
  if (!scope) return *fallback;
  attrs.for_each_symbol([&](const Dim&) { has_unknown = true; });
  return has_tensor && !has_unknown ? *eager : *scope;
}

Values emit(Call call) {
  if (const EagerObserver observe = eager_observer(); observe && !OriginScope::current())
    return emit_observed(call, observe);
  const Op& op = *call.op;
  try {
    if (call.inputs.size() < op.inputs.least || call.inputs.size() > op.inputs.most) {
      const bool few = call.inputs.size() < op.inputs.least;
      fail(ErrorKind::type, "expected ", few ? "at least " : "at most ",
           few ? op.inputs.least : op.inputs.most, " tensors, got ", call.inputs.size());
    }
    if (!op.attributes.empty() || !call.attrs.empty()) call.attrs = complete(op, call.attrs);
    Builder& builder = builder_for(call.inputs, call.attrs);
    const Scope inside(builder);
    std::optional<OriginScope> outermost;
    if (&builder != eager && !OriginScope::current()) outermost.emplace(origin_here(op.name));
    for (Value& input : call.inputs) {
      if (input.variable()) input = builder.read(input.variable());
    }
    if (!op.infer) return builder.spell_out(call);

    Types results = op.infer(call);
    for (const Type& type : results) check_result(type);
    for (Value& input : call.inputs) {
      if (input.is_literal()) input = cast(input, input.dtype());
    }
    return builder.append(std::move(call), std::move(results));
  } catch (Error& error) {
    error.add_context(op.name);
    throw;
  }
}

Value resolve(const Value& value) {
  return value.variable() ? builder_for({value}).read(value.variable()) : value;
}

Value assign(const std::shared_ptr<Variable>& variable, const Value& value) {
  // Outside any scope, a plain tensor is stored at once even if the variable has a home.
  Builder& builder = builder_for(scope ? Values{value, variable} : Values{value});
  const Scope inside(builder);
  const Type& type = variable->type();
  Value source = resolve(value);
  if (source.is_literal()) source = cast(source, promote_literal(type.dtype, source.dtype()));
  variable->require_fit(source.type());
  if (source.shape() != type.shape)
    source = assigned_to({source}, {{"name", variable->name}, {"shape", type.shape}});
  return builder.assign(variable, source);
}

Values expand(const Call& call, const Types& results) {
  if (!call.op->selects && std::ranges::any_of(call.inputs, is_half, &Value::dtype)) {
    Call wide = call;
    for (Value& input : wide.inputs) {
      if (is_half(input.dtype())) input = cast(input, DType::float32);
    }
    Values values = emit(std::move(wide));
    for (int i = 0; i < values.size(); ++i) values[i] = cast(values[i], results[i].dtype);
    return values;
  }
  if (call.op->decompose) return call.op->decompose(call);
  fail(ErrorKind::unsupported, "no kernel produces ", results[0], " from these operands");
}

void set_eager_builder(Builder& builder) { eager = &builder; }
Builder& eager_builder() { return *eager; }

void set_eager_observer(EagerObserver observe) { observer = observe; }
EagerObserver eager_observer() { return observer.load(std::memory_order_relaxed); }

Builder* exchange_scope(Builder* builder) { return std::exchange(scope, builder); }
Builder* current_scope() { return scope; }

}  // namespace alnico
