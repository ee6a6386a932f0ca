// Memory on any device. Host access, formats and the C API reach a device only through these.
#pragma once

#include "core/tensor.h"

namespace alnico {

// Each function fails, saying what is missing, if a device is not usable.

// Row-major zeros.
Tensor allocate(Device device, DType dtype, const Shape& shape);
// A row-major view of memory that someone else owns: a host or CUDA address, or a Metal buffer.
Tensor attach(Device device, void* memory, DType dtype, const Shape& shape);

// Copies between tensors of one type and shape, with any strides. They may overlap. The copy is
// complete on return.
void transfer(const Tensor& target, const Tensor& source);

// Fails unless a caller's tensor may be written to, and has this type and shape.
void check_target(const Tensor& target, DType dtype, const Shape& shape);
// `transfer`, after that check.
void overwrite(const Tensor& target, const Tensor& source);

// Submits a device's pending work, and waits for it if asked.
void synchronize(Device device, bool finish);

}  // namespace alnico
