// Python's operators on tensors, as type slots.
#include "bindings/arguments.h"
#include "bindings/tensor.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"

namespace alnico::python {
namespace {

template <const Op& op>
PyObject* unary(PyObject* x) {
  return guarded([&] {
    Arguments arguments;
    const Value operand = arguments.operand(x);
    return wrap(arguments.run([&] { return op({operand}); }));
  });
}

template <const Op& op>
PyObject* binary(PyObject* a, PyObject* b) {
  return guarded([&] { return apply_operator(op, a, b); });
}

template <const Op& op>
PyObject* in_place(PyObject* target, PyObject* other) {
  return guarded([&]() -> py::object {
    Reference& reference = reference_of(target);
    // Python then makes a new tensor, so that `variable[key] += y` works.
    if (reference.is_snapshot()) return not_implemented();
    reference.prepare_write();
    Arguments arguments;
    arguments.operand(target);
    const Value operand = arguments.try_operand(other);
    if (!operand) return not_implemented();
    arguments.run([&] { reference.update(op, operand); });
    return py::reinterpret_borrow<py::object>(target);
  });
}

// The slots of ** also take a modulus, which tensors do not support.
template <binaryfunc slot>
PyObject* without_modulus(PyObject* a, PyObject* b, PyObject* modulus) {
  return modulus == Py_None ? slot(a, b) : Py_NewRef(Py_NotImplemented);
}

PyObject* compare(PyObject* a, PyObject* b, int relation) {
  // In the order of Py_LT to Py_GE.
  static const Op* const kRelations[] = {&ops::less,      &ops::less_equal, &ops::equal,
                                         &ops::not_equal, &ops::greater,    &ops::greater_equal};
  return guarded([&] { return apply_operator(*kRelations[relation], a, b); });
}

}  // namespace

std::vector<PyType_Slot> operator_slots() {
  return {
      slot(Py_nb_negative, unary<ops::negative>),
      slot(Py_nb_positive, unary<ops::positive>),
      slot(Py_nb_absolute, unary<ops::abs>),
      slot(Py_nb_invert, unary<ops::bitwise_invert>),
      slot(Py_nb_add, binary<ops::add>),
      slot(Py_nb_subtract, binary<ops::subtract>),
      slot(Py_nb_multiply, binary<ops::multiply>),
      slot(Py_nb_true_divide, binary<ops::divide>),
      slot(Py_nb_floor_divide, binary<ops::floor_divide>),
      slot(Py_nb_remainder, binary<ops::remainder>),
      slot(Py_nb_power, without_modulus<binary<ops::pow>>),
      slot(Py_nb_matrix_multiply, binary<ops::matmul>),
      slot(Py_nb_and, binary<ops::bitwise_and>),
      slot(Py_nb_or, binary<ops::bitwise_or>),
      slot(Py_nb_xor, binary<ops::bitwise_xor>),
      slot(Py_nb_lshift, binary<ops::bitwise_left_shift>),
      slot(Py_nb_rshift, binary<ops::bitwise_right_shift>),
      slot(Py_nb_inplace_add, in_place<ops::add>),
      slot(Py_nb_inplace_subtract, in_place<ops::subtract>),
      slot(Py_nb_inplace_multiply, in_place<ops::multiply>),
      slot(Py_nb_inplace_true_divide, in_place<ops::divide>),
      slot(Py_nb_inplace_floor_divide, in_place<ops::floor_divide>),
      slot(Py_nb_inplace_remainder, in_place<ops::remainder>),
      slot(Py_nb_inplace_power, without_modulus<in_place<ops::pow>>),
      slot(Py_nb_inplace_matrix_multiply, in_place<ops::matmul>),
      slot(Py_nb_inplace_and, in_place<ops::bitwise_and>),
      slot(Py_nb_inplace_or, in_place<ops::bitwise_or>),
      slot(Py_nb_inplace_xor, in_place<ops::bitwise_xor>),
      slot(Py_nb_inplace_lshift, in_place<ops::bitwise_left_shift>),
      slot(Py_nb_inplace_rshift, in_place<ops::bitwise_right_shift>),
      slot(Py_tp_richcompare, compare),
  };
}

}  // namespace alnico::python
