#include "ir/builder.h"

#include "ir/graph.h"

namespace alnico {
namespace {

Builder* eager = nullptr;
thread_local Builder* scope = nullptr;

Builder& choose_builder(const Call& call) {
  bool has_tensor = false, has_unknown = false;
  for (const Value& input : call.inputs) {
    if (input.is_traced()) return *input.graph();
    has_tensor |= !input.is_literal();
    has_unknown |= !input.tensor();
  }
  if (!scope) return *eager;
  call.attrs.for_each_symbol([&](const Dim&) { has_unknown = true; });
  return has_tensor && !has_unknown ? *eager : *scope;
}

Attr coerce(const AttrSpec& spec, const Attr& value) {
  using enum Attr::Kind;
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

}  // namespace

Values emit(Call call) {
  const Op& op = *call.op;
  try {
    if (call.inputs.size() < op.inputs.least || call.inputs.size() > op.inputs.most) {
      const bool few = call.inputs.size() < op.inputs.least;
      fail(ErrorKind::type, "expected ", few ? "at least " : "at most ",
           few ? op.inputs.least : op.inputs.most, " tensors, got ", call.inputs.size());
    }
    if (!op.attributes.empty() || !call.attrs.empty()) call.attrs = complete(op, call.attrs);
    Builder& builder = choose_builder(call);
    const Scope inside(builder);
    if (!op.infer) return op.decompose(call);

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

Values expand(const Call& call, const Types& results) {
  if (std::ranges::any_of(call.inputs, is_half, &Value::dtype)) {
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

Builder* exchange_scope(Builder* builder) { return std::exchange(scope, builder); }
Builder* current_scope() { return scope; }

}  // namespace alnico
