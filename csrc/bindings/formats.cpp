// Copies between a tensor, whose channels are its second axis, and host memory in any format.
#include "bindings/arguments.h"
#include "bindings/exchange.h"
#include "bindings/tensor.h"
#include "runtime/format.h"
#include "runtime/transfer.h"

namespace alnico::python {
namespace {

// `host` as the stored form of `x`. A flat buffer of the right length will do.
Formatted stored_form(Tensor host, const Value& x, std::string_view layout) {
  const Format format = parse_format(layout);
  const Shape shape = to_shape(x.shape()), stored = stored_shape(shape, format);
  if (host.rank() == 1 && host.size() == element_count(stored))
    host = host.with(*host.layout().reshaped(stored));
  if (host.shape() != stored) {
    fail(ErrorKind::value, "a tensor of shape ", shape, " has the shape ", stored, " in layout '",
         layout, "', got ", host.shape());
  }
  return {shape, format, host};
}

Formatted elements_of(py::handle x) {
  return Formatted::plain(concrete(value_of(x), "copy them to the host"));
}

void copy_from_host(py::handle x, py::handle source, std::string_view layout) {
  const Formatted host =
      stored_form(concrete(Arguments().operand(source), "copy them"), value_of(x), layout);
  if (value_of(x).variable()) {
    const Tensor plain = map_to_host(host, Format::nchw);
    assign(value_of(x).variable(), plain);
    return;
  }
  const Tensor target = concrete(value_of(x), "overwrite them");
  check_target(target, host.stored.dtype(), host.shape);
  const WithoutGil release;
  convert(Formatted::plain(target), host);
}

void copy_to_host(py::handle x, py::handle target, std::string_view layout) {
  const Formatted source = elements_of(x),
                  host = stored_form(as_target(target), value_of(x), layout);
  check_target(host.stored, source.stored.dtype(), host.stored.shape());
  const WithoutGil release;
  convert(host, source);
}

}  // namespace

void bind_formats(py::module_& module) {
  module.def("stored_shape", [](py::handle x, std::string_view layout) {
    return to_tuple(stored_shape(elements_of(x).shape, parse_format(layout)), std::identity());
  });
  module.def("map_to_host", [](py::handle x, std::string_view layout, bool to_write) {
    const Formatted source = elements_of(x);
    if (to_write && !value_of(x).variable())
      check_target(source.stored, source.stored.dtype(), source.shape);
    return wrap(without_gil([&] { return map_to_host(source, parse_format(layout)); }));
  });
  module.def("copy_from_host", copy_from_host);
  module.def("copy_to_host", copy_to_host);
}

}  // namespace alnico::python
