#include "ir/value.h"

#include "core/element.h"
#include "ir/builtin.h"
#include "ir/graph.h"

namespace alnico {
namespace {

template <class From>
Tensor convert_literal(From number, DType dtype) {
  return visit_dtype(dtype, [&]<class To>() {
    if constexpr (std::is_integral_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      if (!std::in_range<To>(+number))
        fail(ErrorKind::overflow, number, " does not fit in ", dtype);
    }
    const To converted = convert<To>(number);
    return Tensor::from_host(dtype, {}, &converted);
  });
}

Tensor convert_literal(const Tensor& literal, DType dtype) {
  switch (literal.dtype()) {
    case DType::bool_: return convert_literal(*literal.data<bool>(), dtype);
    case DType::int64: return convert_literal(*literal.data<int64_t>(), dtype);
    case DType::uint64: return convert_literal(*literal.data<uint64_t>(), dtype);
    case DType::float64: return convert_literal(*literal.data<double>(), dtype);
    default: return convert_literal(*literal.data<std::complex<double>>(), dtype);
  }
}

}  // namespace

std::string to_string(const Type& type) { return cat(type.dtype, "[", join(type.shape), "]"); }

Value::Value(Tensor tensor) {
  auto data = std::make_shared<Data>();
  data->type = {tensor.dtype(), to_dims(tensor.shape())};
  data->tensor = std::move(tensor);
  data_ = std::move(data);
}

Value::Value(std::shared_ptr<Graph> graph, ValueId id)
    : data_(std::make_shared<Data>(Data{.type = graph->type(id), .graph = graph, .id = id})) {}

Value::Value(std::shared_ptr<Variable> variable)
    : data_(std::make_shared<Data>(Data{.type = variable->type(), .variable = variable})) {}

Value::Value(const Dim& size) {
  if (size.known()) {
    *this = Value(size.value());
  } else {
    data_ = std::make_shared<Data>(
        Data{.type = {DType::int64, {}}, .is_literal = true, .unknown_size = size});
  }
}

Value Value::literal(DType dtype, const void* element) {
  Value value;
  value.data_ = std::make_shared<Data>(Data{.type = {default_dtype(dtype), {}},
                                            .tensor = Tensor::from_host(dtype, {}, element),
                                            .is_literal = true});
  return value;
}

Value cast(const Value& value, DType dtype) {
  if (!value.is_literal())
    return value.dtype() == dtype ? value : ops::astype({value}, {{"dtype", dtype}});
  if (value.tensor()) return convert_literal(value.tensor(), dtype);
  return cast(ops::sizes({}, {{"values", Dims{value.unknown_size()}}, {"shape", Dims{}}}), dtype);
}

}  // namespace alnico
