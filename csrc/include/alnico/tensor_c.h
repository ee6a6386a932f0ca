// The C tensor API of MNN, as the crate mnn-sys declares it. Valid C99 and C++.
//
// A call that fails changes nothing, returns NULL or the value that its comment gives, and sets the
// thread's message. Release each Tensor with Tensor_destroy. Different tensors may be used from
// different threads, and so may the const functions of one tensor.
#ifndef ALNICO_TENSOR_C_H
#define ALNICO_TENSOR_C_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// In C++ too, a value that names no constant is then an error and not undefined behaviour.
#ifdef __cplusplus
#define ALNICO_AS_INT : int
extern "C" {
#else
#define ALNICO_AS_INT
#endif

typedef struct Tensor Tensor;

typedef struct {
  int shape[4];
  size_t size;
} TensorShape;

// With S the number of spatial positions, element (n, c, s) lies at:
typedef enum ALNICO_AS_INT {
  TENSORFLOW,  // NHWC: (n*S + s)*C + c
  CAFFE,       // NCHW: (n*C + c)*S + s
  CAFFE_C4     // NC4HW4: ((c/4*N + n)*S + s)*4 + c%4, with zeros as padding
} DimensionType;

typedef enum ALNICO_AS_INT { MAP_TENSOR_WRITE, MAP_TENSOR_READ } MapType;
typedef enum ALNICO_AS_INT { HANDLE_NONE, HANDLE_STRING } HandleDataType;

typedef enum ALNICO_AS_INT {
  halide_type_int,
  halide_type_uint,
  halide_type_float,
  halide_type_handle,
  halide_type_bfloat
} halide_type_code_t;

#undef ALNICO_AS_INT

// A bool is a uint of 1 bit, and takes a byte. `lanes` is 1 or 0.
struct halide_type_t {
  halide_type_code_t code;
  uint8_t bits;
  uint16_t lanes;
};

typedef struct halide_dimension_t {
  int32_t min, extent, stride;
  uint32_t flags;
} halide_dimension_t;

struct halide_device_interface_t;

typedef struct halide_buffer_t {
  uint64_t device;
  const struct halide_device_interface_t* device_interface;
  uint8_t* host;
  uint64_t flags;
  struct halide_type_t type;
  int32_t dimensions;
  halide_dimension_t* dim;
  void* padding;
} halide_buffer_t;

// Why this thread's last failed call failed. It is empty if none has.
const char* alnico_last_error(void);

// The library's symbols have a prefix, so that it can share a process with MNN.
#define Tensor_create alnico_Tensor_create
#define Tensor_createFromTensor alnico_Tensor_createFromTensor
#define Tensor_createDevice alnico_Tensor_createDevice
#define Tensor_createWith alnico_Tensor_createWith
#define Tensor_createHostTensorFromDevice alnico_Tensor_createHostTensorFromDevice
#define Tensor_clone alnico_Tensor_clone
#define Tensor_destroy alnico_Tensor_destroy
#define Tensor_copyFromHostTensor alnico_Tensor_copyFromHostTensor
#define Tensor_copyToHostTensor alnico_Tensor_copyToHostTensor
#define Tensor_map alnico_Tensor_map
#define Tensor_unmap alnico_Tensor_unmap
#define Tensor_wait alnico_Tensor_wait
#define Tensor_setDevicePtr alnico_Tensor_setDevicePtr
#define Tensor_getDeviceInfo alnico_Tensor_getDeviceInfo
#define Tensor_deviceId alnico_Tensor_deviceId
#define Tensor_host alnico_Tensor_host
#define Tensor_host_mut alnico_Tensor_host_mut
#define Tensor_buffer alnico_Tensor_buffer
#define Tensor_buffer_mut alnico_Tensor_buffer_mut
#define Tensor_getDimensionType alnico_Tensor_getDimensionType
#define Tensor_getType alnico_Tensor_getType
#define Tensor_isTypeOf alnico_Tensor_isTypeOf
#define Tensor_dimensions alnico_Tensor_dimensions
#define Tensor_shape alnico_Tensor_shape
#define Tensor_size alnico_Tensor_size
#define Tensor_usize alnico_Tensor_usize
#define Tensor_elementSize alnico_Tensor_elementSize
#define Tensor_batch alnico_Tensor_batch
#define Tensor_channel alnico_Tensor_channel
#define Tensor_height alnico_Tensor_height
#define Tensor_width alnico_Tensor_width
#define Tensor_length alnico_Tensor_length
#define Tensor_stride alnico_Tensor_stride
#define Tensor_setLength alnico_Tensor_setLength
#define Tensor_setStride alnico_Tensor_setStride
#define Tensor_print alnico_Tensor_print
#define Tensor_printShape alnico_Tensor_printShape

// Making and releasing.

// A float32 description of that rank, with extents 0 and no storage.
Tensor* Tensor_create(int dimSize, DimensionType type);
// The type and shape of `tensor` in another layout. No data are copied.
Tensor* Tensor_createFromTensor(const Tensor* tensor, DimensionType type, int allocMemory);
// Zeros on the calling thread's current device (see alnico_set_device).
Tensor* Tensor_createDevice(const int* shape, size_t shapeSize, struct halide_type_t elementType,
                            DimensionType type);
// A host tensor that borrows `data`, or owns zeros if that is NULL.
Tensor* Tensor_createWith(const int* shape, size_t shapeSize, struct halide_type_t elementType,
                          void* data, DimensionType type);
// A host tensor of the same shape, type and layout.
Tensor* Tensor_createHostTensorFromDevice(const Tensor* tensor, int copyData);
// A deep copy on the same device.
Tensor* Tensor_clone(const Tensor* tensor);
// Open maps are dropped without being written back. NULL is ignored.
void Tensor_destroy(Tensor* tensor);

// Moving data.

// Both copy, convert the layout and return 1, or 0 on failure. The tensors may overlap.
int Tensor_copyFromHostTensor(Tensor* target, const Tensor* source);
int Tensor_copyToHostTensor(const Tensor* source, Tensor* target);
// Host memory with the present contents in that layout, valid until it is unmapped.
void* Tensor_map(Tensor* tensor, MapType mapType, DimensionType type);
// Closes the map that matches all three values. A write map is converted back.
void Tensor_unmap(Tensor* tensor, MapType mapType, DimensionType type, void* mapPtr);
// Submits pending device work, and waits for it if `finish` is set. Returns 0, or -1.
int Tensor_wait(Tensor* tensor, MapType mapType, int finish);

// Storage. Forward types are 0 for the CPU, 1 for Metal and 2 for CUDA.

// Replaces the storage with borrowed memory of a forward type. Returns 1, or 0.
int Tensor_setDevicePtr(Tensor* tensor, const void* devicePtr, int memoryType);
// Whether the storage is on a GPU of that forward type. If so, `dst` gets its uint64_t id.
int Tensor_getDeviceInfo(const Tensor* tensor, void* dst, int forwardType);
uint64_t Tensor_deviceId(const Tensor* tensor);
const void* Tensor_host(const Tensor* tensor);
void* Tensor_host_mut(Tensor* tensor);
// The live description. Edits of its host, type, extents and strides take effect at once.
const halide_buffer_t* Tensor_buffer(const Tensor* tensor);
halide_buffer_t* Tensor_buffer_mut(Tensor* tensor);

// Description. Functions that return an int give -1 on failure.

// An NC4HW4 tensor reports CAFFE.
DimensionType Tensor_getDimensionType(const Tensor* tensor);
struct halide_type_t Tensor_getType(const Tensor* tensor);
bool Tensor_isTypeOf(const Tensor* tensor, struct halide_type_t elementType);
int Tensor_dimensions(const Tensor* tensor);
// The first four extents, with 1 in unused slots.
TensorShape Tensor_shape(const Tensor* tensor);
// Bytes, with padding.
int Tensor_size(const Tensor* tensor);
size_t Tensor_usize(const Tensor* tensor);
// The number of elements, with padding.
int Tensor_elementSize(const Tensor* tensor);
// The extents at the positions that these have at rank 4.
int Tensor_batch(const Tensor* tensor);
int Tensor_channel(const Tensor* tensor);
int Tensor_height(const Tensor* tensor);
int Tensor_width(const Tensor* tensor);
// Past the rank, lengths are 1 and strides 0. Strides are reported and never used.
int Tensor_length(const Tensor* tensor, int index);
int Tensor_stride(const Tensor* tensor, int index);
// Neither reallocates nor recomputes strides.
void Tensor_setLength(Tensor* tensor, int index, int length);
void Tensor_setStride(Tensor* tensor, int index, int stride);
// Both write to standard output.
void Tensor_print(const Tensor* tensor);
void Tensor_printShape(const Tensor* tensor);

// A handle for alnico.h that shares the tensor's present storage, to be an input or an output. Its
// axes are in the order of `axes`, TENSORFLOW or CAFFE, whatever the tensor's own layout. Release
// it with alnico_tensor_release.
struct alnico_tensor* alnico_tensor_from_mnn(Tensor* tensor, DimensionType axes);

#ifdef __cplusplus
}
#endif

#endif  // ALNICO_TENSOR_C_H
