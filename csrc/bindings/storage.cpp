// Where an eager tensor's elements lie, and copies of them by pickle and `copy`.
#include "bindings/arguments.h"
#include "bindings/exchange.h"
#include "bindings/tensor.h"
#include "ops/shape.h"

namespace alnico::python {
namespace {

py::object as_strided(py::handle x, py::handle shape, py::handle strides) {
  Arguments arguments;
  const Tensor base = concrete(arguments.operand(x), "view its memory with as_strided");
  Layout layout{base.dtype(), to_shape(arguments.sizes(shape)), to_shape(arguments.sizes(strides)),
                base.layout().offset};
  const int size = size_of(layout.dtype);
  if (layout.strides.size() != layout.rank() ||
      std::ranges::any_of(layout.strides, [&](int64_t bytes) { return bytes % size != 0; })) {
    fail(ErrorKind::value, "as_strided: expected ", layout.rank(),
         " strides that are multiples of ", size, " bytes, got ", layout.strides);
  }
  for (int64_t& stride : layout.strides) stride /= size;
  // The shape rule refuses negative and overflowing sizes.
  ops::broadcast_to({cast(0, layout.dtype)}, {{"shape", layout.shape}});
  return wrap(base.with(std::move(layout)));
}

py::object copy_of(py::handle self) { return wrap(ops::copy({value_of(self)})); }

py::tuple reduce_for_pickle(py::handle self) {
  const Tensor tensor = on_host(concrete(value_of(self), "pickle it")).contiguous();
  const py::bytes elements(tensor.data<char>(), tensor.layout().bytes());
  return py::make_tuple(py::module_::import("alnico._ops.creation").attr("_unpickle"),
                        py::make_tuple(to_string(tensor.dtype()), self.attr("shape"), elements));
}

py::object from_bytes(py::handle dtype, py::handle shape, std::string_view elements) {
  const Layout layout = Layout::contiguous(to_dtype(dtype), to_shape(Arguments().sizes(shape)));
  if (std::ranges::any_of(layout.shape, [](int64_t size) { return size < 0; }) ||
      std::cmp_not_equal(layout.bytes(), elements.size())) {
    fail(ErrorKind::value, elements.size(), " bytes do not fill a ", layout.dtype,
         " tensor of shape ", layout.shape);
  }
  return wrap(Tensor::from_host(layout.dtype, layout.shape, elements.data()));
}

}  // namespace

void bind_storage(py::module_& module) {
  define_method(
      "is_contiguous",
      [](py::handle self) {
        return concrete(value_of(self), "ask for their order").layout().is_contiguous();
      },
      "Whether the elements lie in row-major order without gaps.");
  define_method(
      "storage_offset",
      [](py::handle self) {
        return concrete(value_of(self), "ask for their offset").layout().offset;
      },
      "The number of elements from the start of the storage to the first element.");
  define_method("__copy__", copy_of);
  define_method("__deepcopy__", [](py::handle self, py::handle) { return copy_of(self); });
  define_method("__reduce__", reduce_for_pickle);
  module.def("from_bytes", from_bytes);
  module.def("as_target", [](py::handle x) { return wrap(as_target(x)); });
  module.def("as_strided", as_strided);
  module.def("shares_base", [](py::handle a, py::handle b) {
    return reference_of(a).shares_base(reference_of(b));
  });
  module.def("may_overlap", [](py::handle a, py::handle b) {
    return may_overlap(concrete(value_of(a), "locate them"), concrete(value_of(b), "locate them"));
  });
}

}  // namespace alnico::python
