// Sharing memory with other libraries. Nothing here copies unless the layout forces it.
#pragma once

#include "bindings/bindings.h"

namespace alnico::python {

// numpy.cpp
bool is_numpy_array(py::handle object);
bool is_numpy_scalar(py::handle object);
// Other libraries take any nonzero byte as true, and Pillow's 1-bit images hold 255. This copies
// such bools to zeros and ones, which kernels rely on, and gives any other tensor back.
Tensor with_plain_bools(const Tensor& flags);
// Copies only what is unaligned or in the other byte order.
Tensor from_numpy(py::handle object);
// The memory of a tensor or an array that is to be written to. This never copies.
Tensor as_target(py::handle object);
// NumPy has no bfloat16, so that type is widened to float32.
py::object to_numpy(const Tensor& tensor);
// The slots of the buffer protocol.
int get_buffer(PyObject* self, Py_buffer* buffer, int flags);
void release_buffer(PyObject* self, Py_buffer* buffer);

// dlpack.cpp
Tensor from_dlpack(py::handle producer);
void bind_dlpack();

// Whether another library may write to a tensor's memory.
inline bool is_writable(const Tensor& tensor) {
  return tensor.storage()->access == Access::writable &&
         (tensor.size() == 0 || tensor.layout().without_repeats().shape == tensor.shape());
}

// An owner for borrowed memory. It may be dropped on any thread, and then calls `release` with the
// GIL, unless the interpreter is gone.
template <class T, class Release>
std::shared_ptr<void> make_owner(T* resource, Release release) {
  return std::shared_ptr<T>(resource, [release](T* held) {
    if (!Py_IsInitialized()) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    release(held);
    PyGILState_Release(state);
  });
}

}  // namespace alnico::python
