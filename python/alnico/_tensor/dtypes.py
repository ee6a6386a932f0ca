"""The element types."""

from alnico._core import DType, dtype

bool: DType = dtype("bool")
int8: DType = dtype("int8")
int16: DType = dtype("int16")
int32: DType = dtype("int32")
int64: DType = dtype("int64")
uint8: DType = dtype("uint8")
uint16: DType = dtype("uint16")
uint32: DType = dtype("uint32")
uint64: DType = dtype("uint64")
float16: DType = dtype("float16")
bfloat16: DType = dtype("bfloat16")
float32: DType = dtype("float32")
float64: DType = dtype("float64")
complex64: DType = dtype("complex64")
complex128: DType = dtype("complex128")
