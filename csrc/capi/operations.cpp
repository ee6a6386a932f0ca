// Operations by name, their attributes, and sizes.
#include "capi/handles.h"
#include "ir/print.h"
#include "ir/registry.h"

using namespace alnico;
using namespace alnico::capi;

struct alnico_attrs {
  std::map<std::string, Attr, std::less<>> values;
};

namespace {

std::string describe(const Op& op) {
  // As the setters name them.
  constexpr const char* kKinds[] = {"",     "bool",  "int",    "ints", "real",
                                    "text", "dtype", "tensor", "text"};
  std::vector<std::string> attributes;
  for (const auto& [name, kind, fallback, values] : op.attributes) {
    attributes.push_back(cat(name, ": ", kKinds[static_cast<int>(kind)],
                             fallback ? " = " + to_string(*fallback) : ""));
  }
  const auto [least, most] = op.inputs;
  const std::string more = most == least           ? ""
                           : most == Op::kAnyCount ? " or more"
                                                   : cat(" to ", most);
  return cat(op.name, "(", least, more, attributes.empty() ? "" : "; ", join(attributes), ")");
}

const std::vector<std::string>& signatures() {
  static const auto texts = [] {
    std::vector<std::string> result;
    for (const Op* op : public_ops()) result.push_back(describe(*op));
    return result;
  }();
  return texts;
}

template <class Make>
alnico_status set(alnico_attrs* attrs, const char* name, const Make& make,
                  const char* where = __builtin_FUNCTION()) {
  return guard(
      [&] {
        need(attrs, "attrs").values.insert_or_assign(std::string(need_text(name, "name")), make());
      },
      where);
}

Dim to_size(const Value& number) {
  if (!number.is_literal() || number.dtype() != DType::int64) {
    fail(ErrorKind::type, "expected a number from alnico_size or alnico_integer, got a ",
         number.type());
  }
  return number.tensor() ? *number.tensor().data<int64_t>() : number.unknown_size();
}

}  // namespace

size_t alnico_operation_count() {
  return guard_or<size_t>(0, [] { return signatures().size(); });
}

const char* alnico_operation_signature(size_t index) {
  return index < alnico_operation_count() ? signatures()[index].c_str() : nullptr;
}

alnico_status alnico_attrs_create(alnico_attrs** result) {
  return give(result, [] { return alnico_attrs(); });
}

alnico_status alnico_attrs_set_bool(alnico_attrs* attrs, const char* name, bool value) {
  return set(attrs, name, [&] { return value; });
}

alnico_status alnico_attrs_set_int(alnico_attrs* attrs, const char* name, int64_t value) {
  return set(attrs, name, [&] { return Dim(value); });
}

alnico_status alnico_attrs_set_ints(alnico_attrs* attrs, const char* name, const int64_t* values,
                                    size_t count) {
  return set(attrs, name, [&] {
    const auto items = need_array(values, count, "values");
    return Dims(items.begin(), items.end());
  });
}

alnico_status alnico_attrs_set_real(alnico_attrs* attrs, const char* name, double value) {
  return set(attrs, name, [&] { return value; });
}

alnico_status alnico_attrs_set_text(alnico_attrs* attrs, const char* name, const char* value) {
  return set(attrs, name, [&] { return std::string(need_text(value, "value")); });
}

alnico_status alnico_attrs_set_dtype(alnico_attrs* attrs, const char* name, alnico_dtype value) {
  return set(attrs, name, [&] { return to_dtype(value); });
}

alnico_status alnico_attrs_set_tensor(alnico_attrs* attrs, const char* name,
                                      const alnico_tensor* value) {
  return set(attrs, name, [&] { return need(value, "value").read().frozen(); });
}

alnico_status alnico_attrs_set_sizes(alnico_attrs* attrs, const char* name, Handles sizes,
                                     size_t count) {
  return set(attrs, name, [&] {
    Dims dims;
    for (const Value& size : to_values(sizes, count, "sizes")) dims.push_back(to_size(size));
    return count == 1 ? Attr(dims[0]) : Attr(dims);  // An int also serves as ints.
  });
}

void alnico_attrs_release(alnico_attrs* attrs) { delete attrs; }

alnico_status alnico_size(const alnico_tensor* tensor, int axis, alnico_tensor** result) {
  return give(result, [&] {
    const Type type = need(tensor, "tensor").type();
    return type.shape[normalize_axis(axis, type.rank())];
  });
}

alnico_status alnico_size_combine(const alnico_tensor* a, char symbol, const alnico_tensor* b,
                                  alnico_tensor** result) {
  return give(result, [&] {
    const Dim x = to_size(need(a, "a").value()), y = to_size(need(b, "b").value());
    switch (symbol) {
      case '+': return x + y;
      case '-': return x - y;
      case '*': return x * y;
      case '/': return floor_div(x, y);
      case '%': return x % y;
      default: fail(ErrorKind::value, "expected the symbol '+', '-', '*', '/' or '%'");
    }
  });
}

alnico_status alnico_apply(alnico_graph* graph, const char* operation, Handles operands,
                           size_t operand_count, const alnico_attrs* attrs, alnico_tensor** results,
                           size_t result_count) {
  return guard([&] {
    const Results handles(results, result_count, operands, operand_count);
    Call call{&find_op(need_text(operation, "operation")),
              to_values(operands, operand_count, "operands")};
    if (attrs) {
      for (const auto& [name, value] : attrs->values) call.attrs.set(name, value);
    }
    const InGraph scope(graph);
    handles.set(emit(std::move(call)));
  });
}
